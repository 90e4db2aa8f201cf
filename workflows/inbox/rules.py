"""Orders from outside. They change only a checkpoint, so parked agents can take them too."""

from collections.abc import Iterator

from batonpass.types.budget import Limit
from batonpass.types.checkpoint import Checkpoint, Task
from batonpass.types.control import InboxMessage, Once, Send, Spawn
from batonpass.types.errors import Refused
from batonpass.types.steps import Assignment
from batonpass.workflows.budget.rules import BudgetRules
from batonpass.workflows.children.rules import OPEN, TaskRules

CAPACITY = 100
REMEMBERED_IDS = 1_000


class Closed(Refused):
    """The agent takes no more messages."""


def is_awake(state: Checkpoint) -> bool:
    """Whether the agent itself has something to do."""
    waking = any(letter.wake for letter in state.inbox)
    return not state.idle or waking or state.closing or state.interrupted


def has_work(state: Checkpoint) -> bool:
    """Whether a parked agent needs a workflow."""
    return is_awake(state) or state.stale or any(t.status == "queued" for t in state.tasks)


def is_repeat(state: Checkpoint, order: Once) -> bool:
    return order.id in state.seen_ids


def remember(state: Checkpoint, order: Once) -> None:
    if order.id:
        state.seen_ids = [*state.seen_ids, order.id][-REMEMBERED_IDS:]


def send(state: Checkpoint, message: Send) -> None:
    if state.closing:
        raise Closed(f"{state.agent} is closed")
    if len(state.inbox) >= CAPACITY:
        raise Refused(f"the inbox of {state.agent} is full ({CAPACITY} unread messages)")
    state.inbox.append(InboxMessage(text=message.text, wake=message.wake, by=message.by))
    remember(state, message)


def interrupt(state: Checkpoint) -> None:
    for letter in state.inbox:
        letter.wake = False
    state.interrupted = state.interrupted or not state.idle


def close(state: Checkpoint) -> None:
    if not state.closing:
        interrupt(state)
        state.closing = True


def spawn(tasks: TaskRules, order: Spawn, ledger: BudgetRules | None) -> Task:
    """Without the parent's `ledger`, a limit shows only later, as an incomplete task."""
    state = tasks.state
    if existing := tasks.find(order.task_id, order.agent, "spawned"):
        return existing
    if state.closing:
        raise Closed(f"{state.agent} is closed")
    if ledger and isinstance(limit := ledger.depth_limit() or ledger.verdict("child"), Limit):
        raise Refused(str(limit))
    task = tasks.add(Assignment(agent=order.agent, input="", mode="spawned", task_id=order.task_id))
    child = Checkpoint(
        origin=state.origin,
        agent=order.agent,
        first_agent=order.agent,
        long_lived=True,
        idle=True,
        stale=True,
        inbox=[InboxMessage(text=order.input)] if order.input else [],
    )
    child.budget.of_run = order.budget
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
