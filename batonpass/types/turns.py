"""The input and the result of a model turn."""

from contextlib import suppress
from typing import Annotated, Self

from pydantic import model_validator
from pydantic_core import from_json, to_json

from batonpass.types.base import BRIEF_FROM_BYTES, JsonObject, Wire, stored_as
from batonpass.types.caller import Caller
from batonpass.types.checkpoint import Profile
from batonpass.types.files import Attachments
from batonpass.types.messages import AssistantMessage, Call, Entry
from batonpass.types.pages import TranscriptTail
from batonpass.types.steps import Step
from batonpass.types.usage import Usage


class TurnInput(Wire):
    caller: Caller
    turn: int
    transcript: Annotated[TranscriptTail, stored_as("log")]
    base: int = 0
    """Where this run's own messages begin."""
    artifacts: int = 0
    """How many the run holds."""
    has_files: bool = False
    """Some of them are files."""
    model: str | None = None
    model_override: str | None = None
    timed: bool = False
    """The workflow is keeping the clock."""
    capped: bool = False
    """A `max_cost` covers this turn, so its model must have a price."""
    admit: str | None = None
    """An agent that was started directly, if that has yet to be allowed."""
    stream: bool = False

    def brief(self) -> Self:
        tail = self.transcript.brief()
        return self if tail is self.transcript else self.model_copy(update={"transcript": tail})


class TurnResult(Wire):
    entries: list[Entry] = []
    steps: list[Step] = []
    usage: Usage = Usage()
    profile: Profile = Profile()
    failure: str | None = None
    """Fails the run, once the rest has been recorded."""
    earlier_files: Attachments = []
    """With a run's first turn: those of its conversation, which become its artifacts."""
    model: str = ""
    """The model that was called, if no reply among the entries names it."""
    brief_calls: list[str] = []
    """The ids of the reply's calls whose arguments are left out, since their steps have them."""
    streamed: bool = False
    """Viewers may be given the reply's text as deltas."""
    prompt: str = ""
    """The digest of the instructions and tools that the model was sent."""
    prompt_key: str | None = None
    """Where the store has them, if the worker keeps prompts."""

    @property
    def is_cut(self) -> bool:
        return any(isinstance(each, AssistantMessage) and each.cut for each in self.entries)

    def model_called(self) -> str:
        replies = (each for each in self.entries if isinstance(each, AssistantMessage))
        return next((reply.model for reply in replies), self.model)

    def brief(self) -> Self:
        asking = {step.id: step for step in self.steps if step.ask}
        same = [
            call.id
            for call in self._calls()
            if call.id in asking and _is_repeated(call, asking[call.id].arguments)
        ]
        if not same:
            return self
        brief = self.model_copy(deep=True, update={"brief_calls": same})
        for call in brief._calls():
            if call.id in same:
                call.arguments = "{}"
        return brief

    @model_validator(mode="after")
    def _restore(self) -> Self:
        if self.brief_calls:
            arguments = {step.id: step.arguments for step in self.steps}
            for call in self._calls():
                if call.id in self.brief_calls:
                    call.arguments = to_json(arguments[call.id]).decode()
            self.brief_calls = []
        return self

    def _calls(self) -> list[Call]:
        replies = (each for each in self.entries if isinstance(each, AssistantMessage))
        return [call for reply in replies for call in reply.calls]


def _is_repeated(call: Call, arguments: JsonObject) -> bool:
    """Whether a large call says just what its step says, but for white space."""
    with suppress(ValueError):
        large = len(call.arguments) >= BRIEF_FROM_BYTES
        return large and to_json(from_json(call.arguments)) == to_json(arguments)
    return False
