"""A model that follows a script."""

import asyncio
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from batonpass.agents.model import ModelReply, ModelRequest
from batonpass.types.artifacts import as_text
from batonpass.types.errors import ModelError
from batonpass.types.messages import AssistantMessage, Call
from batonpass.types.usage import Usage

Line = (
    str | Call | Sequence[Call] | BaseModel | ModelReply | Exception | Callable[[ModelRequest], Any]
)
Script = Sequence[Line] | Callable[[ModelRequest], Any]


def call(tool: str, /, **arguments: Any) -> Call:
    """A line of a script in which the model calls this tool, as in `call("refund", amount=40)`."""
    return Call(name=tool, arguments=as_text(arguments))


class ScriptedModel:
    """Each agent's script has a line for each of its turns.

    A line is an answer, a `call(...)`, a list of calls, a `ModelReply`, an exception to raise, or
    a function of the request, sync or async, that gives one of these. A function may also stand
    for a whole script. The line is chosen by counting the agent's turns in the transcript, so a
    script holds its place across restarts, retries and parallel runs.

    In a streamed run, a line's text comes word by word, with `word_seconds` before each word. A
    function that calls `request.on_text` itself decides alone what is streamed.
    """

    streams = True

    def __init__(
        self,
        scripts: Mapping[str, Script],
        *,
        name: str = "scripted:model",
        word_seconds: float = 0,
    ) -> None:
        self.scripts, self.name, self.word_seconds = scripts, name, word_seconds
        self.requests: list[ModelRequest] = []
        """All that it has been asked."""

    async def complete(self, request: ModelRequest) -> ModelReply:
        """Give the agent's next line. Raises `ModelError` if its script has none left."""
        self.requests.append(request)
        if not (on_text := request.on_text):
            return await self._reply(request)
        has_streamed = False

        def by_script(text: str) -> None:
            nonlocal has_streamed
            has_streamed = True
            on_text(text)

        reply = await self._reply(replace(request, on_text=by_script))
        for word in () if has_streamed else re.findall(r"\S+\s*|\s+", reply.text or ""):
            await asyncio.sleep(self.word_seconds)
            on_text(word)
        return reply

    async def _reply(self, request: ModelRequest) -> ModelReply:
        line: Any = self._line(request)
        if callable(line):
            line = line(request)
            line = await line if inspect.isawaitable(line) else line
        if isinstance(line, Exception):
            raise line
        if isinstance(line, ModelReply):
            return line
        calls = [line] if isinstance(line, Call) else line if isinstance(line, list | tuple) else []
        text = "" if calls else as_text(line)
        usage = Usage(
            input_tokens=_tokens(request.instructions, *(m.text for m in request.messages)),
            output_tokens=_tokens(text, *(each.name + each.arguments for each in calls)),
        )
        return ModelReply(text=text, calls=calls, usage=usage)

    def _line(self, request: ModelRequest) -> Line:
        script = self.scripts.get(request.agent, ())
        if callable(script):
            return script
        spoken = (m for m in request.messages if isinstance(m, AssistantMessage))
        turn = sum(message.agent == request.agent for message in spoken)
        if isinstance(script, str):
            raise ModelError(f"The script for {request.agent} must be a list: [{script!r}].")
        if turn >= len(script):
            raise ModelError(f"The script for {request.agent} has no line for turn {turn + 1}.")
        return script[turn]


def _tokens(*texts: str) -> int:
    return 1 + sum(map(len, texts)) // 4
