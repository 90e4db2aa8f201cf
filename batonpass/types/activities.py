"""What the workflow asks of a worker."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Generic, Literal, Self, TypeVar

from pydantic import model_validator
from pydantic_core import from_json, to_json

from batonpass.types.approvers import Approvers, Vote
from batonpass.types.artifacts import Artifact
from batonpass.types.audit import AuditBatch
from batonpass.types.base import BRIEF_FROM_BYTES, Json, JsonObject, Wire, stored_as
from batonpass.types.checkpoint import Profile
from batonpass.types.files import Attachments
from batonpass.types.jobs import Deferred, EndedJob
from batonpass.types.messages import AssistantMessage, Call, Entry, Segment
from batonpass.types.requests import Answer, Ask, Decision, Notification, OpenRequest, WaitingHook
from batonpass.types.steps import Mode, Step
from batonpass.types.usage import Usage

In = TypeVar("In", bound=Wire)
Out = TypeVar("Out", bound=Wire)

PAGE_BYTES = 96 * 2**10
"""Under the size at which payloads go to the store."""
STORE_OUTAGE_SECONDS = 3600
"""How long an activity waits for a store that is away."""


@dataclass(frozen=True)
class Activity(Generic[In, Out]):
    name: str
    takes: type[In]
    gives: type[Out]


class Nothing(Wire):
    pass


RATE_LIMIT_WAIT = "RateLimitWait"
"""The type of the failure that ends an attempt whose call must wait for a rate limit."""


class Caller(Wire):
    """Who an activity works for."""

    agent: str
    run_id: str
    root_id: str | None = None
    """Left out by the root itself."""
    task_id: str | None = None
    mode: Mode | None = None
    chain: list[str] = []
    metadata: JsonObject = {}
    user: str | None = None
    group: str | None = None
    conversation_id: str | None = None
    span: str = ""
    """The agent's span, as a W3C `traceparent`."""


class TranscriptTail(Wire):
    """The end of a transcript. A worker that lacks what comes before `start` queries for it."""

    start: int = 0
    entries: list[Entry] = []
    last_reply: str | None = None
    """The digest of the model's reply just before `start`, which its worker has kept."""

    def brief(self) -> Self:
        reply = self.entries[0] if self.entries else None
        if not isinstance(reply, AssistantMessage) or len(reply.encode()) < BRIEF_FROM_BYTES:
            return self
        rest = {"start": self.start + 1, "entries": self.entries[1:], "last_reply": reply.digest}
        return self.model_copy(update=rest)


class TranscriptPage(TranscriptTail):
    """The `log` query's reply. If `start` is past what was asked for, `stored` has the rest."""

    stored: Annotated[list[Segment], stored_as("sealed")] = []


class ArtifactPage(Wire):
    artifacts: list[Artifact] = []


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


class EditInput(Wire):
    caller: Caller
    tool: str
    arguments: JsonObject


class EditResult(Wire):
    step: Step


class DescribeInput(Wire):
    agents: list[str]
    admit: str | None = None


class Profiles(Wire):
    profiles: dict[str, Profile] = {}


class CheckInput(Wire):
    caller: Caller
    open_request: Annotated[OpenRequest, stored_as("ticket")]
    answer: Answer | None = None
    """If there is none, the request's answerers are asked for one."""


class Checked(Wire):
    answer: Answer | None = None
    cause: str | None = None


class Verified(Wire):
    """A signed answer as a vote, or else the `cause` of its refusal."""

    vote: Vote | None = None
    cause: str | None = None
    arguments: JsonObject | None = None
    """The call's new arguments, if the vote's edits change them."""
    approvers: list[Approvers] = []
    """Who must approve the call with those arguments."""


class RecheckInput(Wire):
    caller: Caller
    tool: str
    arguments: JsonObject = {}
    shown: JsonObject = {}
    scope: list[Json]
    decisions: list[Decision] = []


class Rechecked(Wire):
    ask: Ask | None = None
    error: str | None = None


class NotifyInput(Wire):
    caller: Caller
    notification: Annotated[Notification, stored_as("notice")]
    hook: WaitingHook | None = None
    """By default, `on_request` or `on_settled`."""


class NotifyResult(Wire):
    note: Json = None


class CloseInput(Wire):
    caller: Caller
    reason: str


class StoreTranscriptInput(Wire):
    start: int
    end: int


class StopChildrenInput(Wire):
    root_id: str


class Holder(Wire):
    run_id: str
    execution: str
    """Its first run id, since the workflow id may have been used again."""


class ClaimInput(Wire):
    conversation: str
    holder: Holder
    waiting_for: str | None = None


class Claimed(Wire):
    waiting_for: str | None = None
    agent: str | None = None
    length: int = 0


class SaveInput(Wire):
    conversation: str
    writer: str
    agent: str
    base: int
    start: int
    end: int
    release: Holder | None = None


class Saved(Wire):
    held_back: int = 0
    """How many entries at the end no model has replied to, and so were not added."""


TURN = Activity("batonpass.turn", TurnInput, TurnResult)
TOOL = Activity("batonpass.tool", ToolInput, ToolOutcome)
FINISH_CALL = Activity("batonpass.finish_call", FinishCallInput, ToolOutcome)
APPLY_EDIT = Activity("batonpass.plan", EditInput, EditResult)
DESCRIBE = Activity("batonpass.describe", DescribeInput, Profiles)
CHECK = Activity("batonpass.check_answer", CheckInput, Checked)
VERIFY = Activity("batonpass.verify_answer", CheckInput, Verified)
RECHECK = Activity("batonpass.check_quorum", RecheckInput, Rechecked)
NOTIFY = Activity("batonpass.notify", NotifyInput, NotifyResult)
WRITE_AUDIT = Activity("batonpass.write_audit", AuditBatch, Nothing)
CLOSE = Activity("batonpass.on_close", CloseInput, Nothing)
STORE_TRANSCRIPT = Activity("batonpass.seal_log", StoreTranscriptInput, Segment)
STOP_CHILDREN = Activity("batonpass.stop_children", StopChildrenInput, Nothing)
CLAIM = Activity("batonpass.claim_conversation", ClaimInput, Claimed)
SAVE = Activity("batonpass.save_conversation", SaveInput, Saved)
