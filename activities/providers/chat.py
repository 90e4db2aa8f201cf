"""OpenAI's Chat Completions, and the many servers that copy it."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from batonpass.activities.providers import failures
from batonpass.activities.providers.base import Body, Draft, HttpModel
from batonpass.activities.providers.history import Item, Result, is_object
from batonpass.activities.providers.schemas import Schema
from batonpass.activities.providers.stream import DONE, Events
from batonpass.agents.model import ModelRequest
from batonpass.types.errors import ModelError
from batonpass.types.messages import Call
from batonpass.types.usage import Usage

_REASONING_FIELDS = ("reasoning_content", "reasoning")
# From OpenRouter and DeepSeek.
_FAILED = ("error", "insufficient_system_resource")


class OpenAIChat(HttpModel):
    """A model behind `/chat/completions`."""

    default_provider = "openai-chat"
    path = "/chat/completions"

    def body(self, request: ModelRequest, instructions: str, schema: Schema | None) -> Body:
        body: Body = {
            "messages": [{"role": "system", "content": instructions}] if instructions else [],
            "stream_options": {"include_usage": True},
            self._preset.output_cap: request.settings.max_output_tokens,
        }
        if request.tools:
            body["tools"] = [{"type": "function", "function": vars(tool)} for tool in request.tools]
            if not request.settings.parallel_tool_calls:
                body["parallel_tool_calls"] = False
        if schema:
            body["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "answer", "schema": schema, "strict": True},
            }
        return body

    def user_items(self, results: Sequence[Result], texts: Sequence[str]) -> list[Item]:
        items = [
            {"role": "tool", "tool_call_id": result.call_id, "content": result.labelled}
            for result in results
        ]
        # As one message, since many chat templates insist that the roles alternate.
        return [*items, {"role": "user", "content": "\n\n".join(texts)}] if texts else items

    def assistant_items(self, text: str, calls: Sequence[Call], state: Any) -> list[Item]:
        reasoning = state["message"] if state else {}
        message = {"role": "assistant", "content": text or None}
        message |= {**self._preset.message_filler, **reasoning}
        extras = dict(enumerate(state["calls"] if state else ()))
        tool_calls = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
                **extras.get(position, self._preset.call_filler),
            }
            for position, call in enumerate(calls)
        ]
        return [{**message, "tool_calls": tool_calls} if calls else message]

    async def read(self, events: Events, body: Body) -> Draft:
        reader = _Reader()
        async for chunk in events:
            if chunk is DONE and reader.began:
                return reader.draft()
            reader.add(chunk)
        # Some servers never say [DONE]. Nothing comes after the reason and the usage.
        if reader.finish_reason and reader.usage:
            return reader.draft()
        raise failures.cut_short()


@dataclass
class _OpenCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Item = field(default_factory=dict)

    def ends_before(self, id: str, name: str, arguments: str) -> bool:
        """Gemini and others give every call the same index, or none, and perhaps no id."""
        if not (name and self.name):
            return False
        if name != self.name or (id and self.id and id != self.id):
            return True
        return arguments.startswith("{") and is_object("".join(self.arguments))


class _Reader:
    def __init__(self) -> None:
        self.began = False
        self.finish_reason = ""
        self.usage: Item = {}
        self._id: str | None = None
        self._model: str | None = None
        self._texts: defaultdict[str, list[str]] = defaultdict(list)
        self._details: list[Item] = []
        self._calls: list[_OpenCall] = []
        self._call_at: dict[int | None, _OpenCall] = {}

    def add(self, chunk: Item) -> None:
        self._id = chunk.get("id") or self._id
        self._model = chunk.get("model") or self._model
        self.usage = chunk.get("usage") or self.usage
        for choice in chunk.get("choices") or ():
            if choice.get("index"):
                continue
            self.began = True
            self.finish_reason = choice.get("finish_reason") or self.finish_reason
            if choice.get("error"):
                raise failures.from_event(choice["error"])
            delta = choice.get("delta") or {}
            for name in ("content", "refusal", *_REASONING_FIELDS):
                if delta.get(name):
                    self._texts[name].append(delta[name])
            for detail in delta.get("reasoning_details") or ():
                self._add_detail(detail)
            for call in delta.get("tool_calls") or ():
                self._add_call(call)

    def draft(self) -> Draft:
        if self.finish_reason in _FAILED:
            raise ModelError(f"the reply stopped with {self.finish_reason!r}", retryable=True)
        texts = {name: "".join(parts) for name, parts in self._texts.items()}
        cache = self.usage.get("prompt_tokens_details") or {}
        draft = Draft(
            text=texts.get("refusal") or texts.get("content", ""),
            calls=[
                {"provider_id": call.id, "name": call.name, "arguments": "".join(call.arguments)}
                for call in self._calls
            ],
            usage=Usage(
                input_tokens=self.usage.get("prompt_tokens") or 0,
                output_tokens=self.usage.get("completion_tokens") or 0,
                cache_read_tokens=cache.get("cached_tokens") or 0,
                cache_write_tokens=cache.get("cache_write_tokens") or 0,
            ),
            id=self._id,
            model=self._model,
        )
        if "refusal" in texts or self.finish_reason.startswith("content_filter"):
            draft.stop = "refusal"
        elif self.finish_reason == "length":
            draft.stop = "length"
        reasoning: Item = {name: texts[name] for name in _REASONING_FIELDS if name in texts}
        if self._details:  # They repeat the reasoning, with its signatures.
            reasoning = {"reasoning_details": self._details}
        extras = [call.extra for call in self._calls]
        if reasoning or any(extras):
            draft.state = {"message": reasoning, "calls": extras if any(extras) else []}
        return draft

    def _add_call(self, delta: Item) -> None:
        function = delta.get("function") or {}
        id, name = delta.get("id") or "", function.get("name") or ""
        arguments = function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments)
        call = self._call_at.get(delta.get("index"))
        if call is None or call.ends_before(id, name, arguments):
            call = self._call_at[delta.get("index")] = _OpenCall()
            self._calls.append(call)
        call.id, call.name = call.id or id, call.name or name
        call.arguments.append(arguments)
        if delta.get("extra_content"):
            call.extra = {"extra_content": delta["extra_content"]}

    def _add_detail(self, detail: Item) -> None:
        """OpenRouter streams a block of reasoning in pieces, and wants it back whole."""
        part = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail["type"])
        last = self._details[-1] if self._details else {}
        same_block = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if part and same_block and not last.get("signature"):
            joined = (last.get(part) or "") + (detail.get(part) or "")
            last |= {key: value for key, value in detail.items() if value} | {part: joined}
        else:
            self._details.append(detail)
