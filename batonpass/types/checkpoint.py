"""All that an agent's run knows. Continuing, retrying, forking and resuming start from it."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict

from batonpass.types.artifacts import Artifact
from batonpass.types.audit import AuditEntry
from batonpass.types.base import Json, JsonObject, Wire, stored_as, tag
from batonpass.types.budget import Budget, BudgetState, Limit
from batonpass.types.control import InboxMessage
from batonpass.types.jobs import Deferred, EndedJob
from batonpass.types.messages import TranscriptState
from batonpass.types.requests import ApprovalsState, Ignored
from batonpass.types.result import TaskInfo
from batonpass.types.steps import Assignment, CallTool, Finish, Mode, RunTasks, Step
from batonpass.types.usage import Usage

CHECKPOINT_VERSION = 1


class Origin(Wire):
    """What a whole tree shares."""

    root_id: str
    lineage: str
    """The root's first run id. Workflow ids get reused; this does not."""
    metadata: JsonObject = {}
    model: str | None = None
    model_override: str | None = None
    user: str | None = None
    label: str | None = None
    priority: int | None = None
    group: str | None = None
    conversation_id: str | None = None
    traceparent: str | None = None
    private: bool | None = None
    """Whether payloads are encrypted, once a client or a worker has said."""
    stream: bool = False


class Place(Wire):
    """Where a child stands in its tree."""

    task_id: str
    mode: Mode = "delegate"
    chain: list[str]
    """The delegators, from the root down."""
    position: list[int]
    """The task numbers, from the root down."""
    answerers: list[str] = []


class Profile(Wire):
    """The little that a workflow must know of an agent and its worker. Each turn renews it."""

    # As a default, a model that is not frozen would be deep-copied in every turn.
    model_config = ConfigDict(frozen=True)

    budget: Budget = Budget()
    one_by_one: bool = False
    max_result_chars: int = 50_000
    has_answerer: bool = False
    on_close: bool | None = False
    """None from when an agent takes over until its first turn has said."""
    on_request: bool = False
    binding_approvers: bool = False
    """Some binding of the agent has approvers, so a worker checks each one before it is used."""
    audit: bool = False
    private: bool = False
    max_history_events: int = 4_000

    def unsure_of_hooks(self) -> Self:
        return self.model_copy(update={"on_close": None})


class Conversation(Wire):
    key: str
    base: int | None = None
    """How much of the transcript came from earlier runs. None until it has been loaded."""
    saved: int = 0


class Task(TaskInfo):
    assignment: Assignment
    """What its next start is given."""
    after: list[int] = []
    counted: bool = False
    """Its current delegation has been charged to the budget."""
    delivered: bool = False
    """The checkpoint holds the assignment's input."""
    execution: str | None = None
    """The first run id of its latest start."""
    lost: bool = False
    """It closed without giving a result, so `checkpoint` is out of date."""
    checkpoint: "Checkpoint | None" = None
    inherited: dict[str, int] = {}
    """The artifacts, with their versions, that other agents had for a task with this id."""
    ask_again: bool = False
    """It was under way when the run was forked, so its approval no longer counts."""
    call: RunTasks | None = None
    """The step that began a background task. It holds the task's approval."""
    told_after: int | None = None
    """The turn after which the delegator was told of a background task's end."""
    cancelling: bool = False
    """The delegator has cancelled this background task."""

    @property
    def is_awaited(self) -> bool:
        """Whether a call waits for it. Other tasks go on if their delegator is interrupted."""
        return self.mode != "spawned" and not self.background

    def info(self) -> TaskInfo:
        return TaskInfo(**{name: getattr(self, name) for name in TaskInfo.model_fields})


class UnreadFailure(Wire):
    """Steps with a failed child, whose results no model has read, so a retry can replace them."""

    at: int
    """Where the results begin in the transcript."""
    steps: list[Step]


class Checkpoint(Wire):
    version: int = tag(CHECKPOINT_VERSION)
    origin: Origin
    place: Place | None = None
    agent: str
    first_agent: str
    profile: Profile = Profile()
    stale: bool = False
    """The profile must be looked up before anything is spent."""
    begun: bool = False
    """A worker has accepted the first agent."""
    turn: int = 0
    transcript: Annotated[TranscriptState, stored_as("log")] = TranscriptState()
    steps: list[Step] = []
    unread_failure: Annotated[UnreadFailure | None, stored_as("unread")] = None
    finish: Finish | None = None
    output: Json = None
    tasks: list[Task] = []
    artifacts: list[Artifact] = []
    unreturned: list[int] = []
    """Which artifacts were made here since the last result went to the parent."""
    budget: Annotated[BudgetState, stored_as("accounts")] = BudgetState()
    approvals: Annotated[ApprovalsState, stored_as("desk")] = ApprovalsState()
    jobs: dict[str, EndedJob] = {}
    """The outside jobs of a whole tree that have ended, by name. Only the root has any."""
    ignored: list[Ignored] = []
    unwritten_audit: list[AuditEntry] = []
    """The entries of the audit trail that the store may not have yet."""
    inbox: list[InboxMessage] = []
    seen_ids: Annotated[list[str], stored_as("seen")] = []
    """The ids of recent messages and interrupts."""
    conversation: Conversation | None = None
    long_lived: bool = False
    idle: bool = False
    interrupted: bool = False
    closing: bool = False
    was_reset: bool = False
    """This is the state at the point of a Temporal Reset, and must be forked before it is used."""
    salt: str = ""
    """Set when a child is reset, so that it and those under it get new request ids and keys."""

    @property
    def position(self) -> list[int]:
        return self.place.position if self.place else []

    @property
    def deferred(self) -> list[Deferred]:
        """What this agent's calls wait for outside any worker."""
        return [s.deferred for s in self.steps if isinstance(s, CallTool) and s.deferred]

    @property
    def path(self) -> list[str]:
        return [*self.place.chain, self.agent] if self.place else [self.agent]


EndStatus = Literal["done", "asking", "incomplete", "idle", "paused", "failed", "cancelled"]


class ChildResult(Wire):
    """What a child gives its parent when it stops, for whatever reason."""

    status: EndStatus
    output: Json = None
    reason: str | None = None
    limit: Limit | None = None
    return_to: str | None = None
    artifacts: list[Artifact] = []
    usage: Usage = Usage()
    """Over all of the task's starts."""
    tasks: list[TaskInfo] = []
    unread: list[str] = []
    checkpoint: Checkpoint | None = None
