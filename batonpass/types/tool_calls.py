"""The input and the outcome of a tool call."""

from typing import Literal, Self

from pydantic import model_validator
from pydantic_core import to_json

from batonpass.types.artifacts import Artifact
from batonpass.types.base import Json, JsonObject, Wire
from batonpass.types.caller import Caller
from batonpass.types.files import Attachments
from batonpass.types.jobs import Deferred, EndedJob
from batonpass.types.requests import Ask, Decision


class ToolInput(Wire):
    caller: Caller
    tool: str
    arguments: JsonObject = {}
    shown: JsonObject = {}
    """The step's."""
    key: str
    idempotent: bool = False
    in_flight: bool = False
    """The run was stopped during an earlier start of this call."""
    decisions: list[Decision] = []
    artifacts: int = 0
    """How many the run holds."""
    execution: str | None = None
    """The last 12 characters of the Temporal run id that scheduled the call."""
    scope: list[Json] = []
    """If it has approvers: what `key` and its requests' ids are made from, to tie them together."""
    brief_decisions: list[int] = []
    """Which decisions are brief, since their requests had the call's own arguments."""

    def brief(self) -> Self:
        decisions, shortened = list(self.decisions), []
        for index, decision in enumerate(self.decisions):
            if to_json(decision.request.arguments) == to_json(self.arguments):
                decisions[index] = decision.brief()
                shortened += [index] * (decisions[index] is not decision)
        update = {"decisions": decisions, "brief_decisions": shortened}
        return self.model_copy(update=update) if shortened else self

    @model_validator(mode="after")
    def _restore(self) -> Self:
        while self.brief_decisions:
            index = self.brief_decisions.pop()
            self.decisions[index] = self.decisions[index].restored(self.arguments)
        return self


class ToolOutcome(Wire):
    status: Literal["ok", "error", "unknown", "failed"] = "ok"
    text: str = ""
    ask: Ask | None = None
    signed_ask: Ask | None = None
    """In place of `ask` if it has approvers. A 0.1.0 workflow sees only the error beside it."""
    artifacts: list[Artifact] = []
    files: Attachments = []
    """Those that the model is to see with the text."""
    shown: JsonObject | None = None
    """With a request for approval: replaces the step's."""
    not_started: bool = False
    """The run was stopped before the call began. Its status is "unknown", for 0.1.0 workflows."""
    deferred: Deferred | None = None
    """The call has no result yet. `text` says so, for 0.1.0 workflows."""


class FinishCallInput(Wire):
    call_id: str
    call: ToolInput
    job: EndedJob | None = None
    """Left out after a sleep."""
