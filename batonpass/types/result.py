"""What callers read: a run's result, its tasks and its live status."""

from typing import Generic, Literal

from typing_extensions import TypeVar

from batonpass.types.artifacts import Artifact, find
from batonpass.types.base import Json, Wire
from batonpass.types.budget import Limit
from batonpass.types.jobs import Deferred
from batonpass.types.requests import Decision, Ignored, Request
from batonpass.types.steps import Mode
from batonpass.types.usage import Usage

OutputT = TypeVar("OutputT", default=Json)

TaskStatus = Literal[
    "queued", "running", "idle", "done", "asking", "incomplete", "failed", "cancelled", "skipped"
]
State = Literal["running", "suspended", "idle", "closed"]


class TaskInfo(Wire):
    """A piece of work that one agent, the delegator, gave to another, the executor."""

    id: str
    number: int
    """Counts from 1 under each parent."""
    run_id: str
    mode: Mode = "delegate"
    background: bool = False
    """Its delegator went on without waiting for it."""
    delegator: str
    executor: str
    status: TaskStatus = "queued"
    output: Json = None
    reason: str | None = None
    limit: Limit | None = None
    artifacts: list[str] = []
    """The names of those that it returned."""
    versions: dict[str, int] = {}
    """Which of the delegator's versions of each is this task's."""
    usage: Usage = Usage()
    tasks: "list[TaskInfo]" = []
    """Its own tasks. While it runs, its own status has them instead."""
    unread: list[str] = []
    """Messages that its model had not read when it stopped."""


class Result(Wire, Generic[OutputT]):
    """How a run ended: its answer, and all that it made, spent and was told."""

    status: Literal["done", "incomplete"]
    """`incomplete` if something stopped it before its answer, such as a limit of its budget."""
    output: OutputT
    """The answer. If the run is incomplete, the last thing that the model said."""
    last_agent: str
    """The agent that answered, which after a handoff is not the first."""
    reason: str | None = None
    """Why the run is incomplete."""
    limit: Limit | None = None
    """The limit that stopped the run, if one did."""
    artifacts: list[Artifact] = []
    """Every version, oldest first."""
    usage: Usage = Usage()
    """What the whole tree of agents spent."""
    tasks: list[TaskInfo] = []
    decisions: list[Decision] = []
    """How each of the run's requests ended."""
    unread: list[str] = []
    """Messages that no model read."""
    omitted: list[str] = []
    """The lists above that were left empty, because the result would be too large with them.

    The Python client fills them in again.
    """

    def artifact(self, name: str, version: int | None = None) -> Artifact:
        """That version of the artifact, or else its latest. Raises `KeyError` if there is none."""
        if found := find(self.artifacts, name, version):
            return found
        raise KeyError(name)


class Status(Wire):
    """What one agent is doing now, and what it has done so far."""

    run_id: str
    agent: str
    state: State
    position: list[int] = []
    elsewhere: bool = False
    """This is only what its parent knows: its own workflow has the rest."""
    turn: int = 0
    output: Json = None
    usage: Usage = Usage()
    """Its own, and that of the children that have stopped."""
    waiting_for: str | None = None
    """The run that holds its conversation."""
    deferred: list[Deferred] = []
    """The outside jobs and the times that its own calls wait for."""
    unread: int = 0
    at_rest: bool = False
    """It has nothing to do until a message comes, or one of its background tasks ends."""
    tasks: list[TaskInfo] = []
    pending: list[Request] = []
    decisions: list[Decision] = []
    ignored: list[Ignored] = []
