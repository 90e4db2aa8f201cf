"""What each command does. It changes only a checkpoint, so a parked agent can take it too."""

from collections.abc import Iterator

from batonpass.types.budget import Limit
from batonpass.types.checkpoint import Checkpoint, Task
from batonpass.types.control import CLOSED, InboxMessage, Once, Send, Spawn
from batonpass.types.errors import Refused
from batonpass.types.steps import Assignment
from batonpass.workflows.artifacts.rules import ArtifactRules
from batonpass.workflows.budget.rules import BudgetRules
from batonpass.workflows.children import background
from batonpass.workflows.children.rules import OPEN, TaskRules

CAPACITY = 100
REMEMBERED_IDS = 1_000


class Closed(Refused):
    """The agent takes no more messages."""


def is_awake(state: Checkpoint) -> bool:
    """Whether the agent itself has something to do."""
    waking = any(message.wake for message in state.inbox)
    has_to_act = not state.idle or waking or state.closing or state.interrupted
    return has_to_act or bool(background.to_report(state))


def has_work(state: Checkpoint) -> bool:
    """Whether a parked agent needs a workflow."""
    return is_awake(state) or state.stale or any(t.status == "queued" for t in state.tasks)


def is_repeat(state: Checkpoint, command: Once) -> bool:
    return command.id in state.seen_ids


def remember(state: Checkpoint, command: Once) -> None:
    if command.id:
        state.seen_ids = [*state.seen_ids, command.id][-REMEMBERED_IDS:]


def send(state: Checkpoint, message: Send) -> None:
    if state.closing:
        raise Closed(state.agent + CLOSED)
    if len(state.inbox) >= CAPACITY:
        raise Refused(f"the inbox of {state.agent} is full ({CAPACITY} unread messages)")
    state.inbox.append(
        InboxMessage(
            text=message.text,
            files=message.files,
            wake=message.wake,
            by=message.by,
            reopen=message.reopen,
            message_id=message.id if message.reopen else None,
        )
    )
    remember(state, message)


def is_reopened(state: Checkpoint) -> bool:
    """Whether a message that came while the run was ending must still be answered."""
    return not state.closing and any(message.reopen for message in state.inbox)


def interrupt(state: Checkpoint) -> None:
    for message in state.inbox:
        message.wake = False
    state.interrupted = state.interrupted or not state.idle


def close(state: Checkpoint) -> None:
    if not state.closing:
        interrupt(state)
        state.closing = True


def spawn(tasks: TaskRules, command: Spawn, budget: BudgetRules | None) -> Task:
    """Without the parent's `budget`, a limit shows only later, as an incomplete task."""
    state = tasks.state
    if existing := tasks.find(command.task_id, command.agent, "spawned"):
        return existing
    if state.closing:
        raise Closed(state.agent + CLOSED)
    if budget and isinstance(limit := budget.depth_limit() or budget.verdict("child"), Limit):
        raise Refused(str(limit))
    task = tasks.add(
        Assignment(agent=command.agent, input="", mode="spawned", task_id=command.task_id)
    )
    child = Checkpoint(
        origin=state.origin,
        agent=command.agent,
        first_agent=command.agent,
        long_lived=True,
        idle=True,
        stale=True,
    )
    if command.input or command.files:
        child.inbox = [InboxMessage(text=command.input or "", files=command.files)]
        ArtifactRules(child).receive_files(command.files)
    child.budget.of_run = command.budget
    task.checkpoint, task.delivered = child, True
    return task


def descend(state: Checkpoint, position: list[int]) -> Iterator[Task]:
    """The tasks on the way to a position. It ends early at one that has an open workflow."""
    for number in position:
        if not 0 < number <= len(state.tasks):
            raise Refused(f"{state.agent} has no task number {number}")
        task = state.tasks[number - 1]
        yield task
        if task.status == "running":
            return
        if task.status not in OPEN:
            raise Closed(f"{task.executor} is closed ({task.status})")
        if task.checkpoint is None:
            raise Refused(f"{task.executor} has not started")
        state = task.checkpoint
