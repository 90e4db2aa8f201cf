"""The activities that the workflow can ask of a worker, with the types of the smaller ones."""

from dataclasses import dataclass
from typing import Annotated, Generic, TypeVar

from batonpass.types.approvers import Approvers, Vote
from batonpass.types.audit import AuditBatch
from batonpass.types.base import Json, JsonObject, Wire, stored_as
from batonpass.types.caller import Caller
from batonpass.types.checkpoint import Profile
from batonpass.types.messages import Segment
from batonpass.types.requests import Answer, Ask, Decision, Notification, OpenRequest, WaitingHook
from batonpass.types.steps import Step
from batonpass.types.tool_calls import FinishCallInput, ToolInput, ToolOutcome
from batonpass.types.turns import TurnInput, TurnResult

In = TypeVar("In", bound=Wire)
Out = TypeVar("Out", bound=Wire)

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
