"""The `status` query: this agent, or one below it."""

from collections.abc import Sequence

from batonpass.types.checkpoint import Checkpoint, Task
from batonpass.types.errors import Refused
from batonpass.types.requests import Request
from batonpass.types.result import State, Status, TaskInfo
from batonpass.workflows.children import background
from batonpass.workflows.children.rules import OPEN
from batonpass.workflows.inbox.rules import is_awake


def running_or_idle(state: Checkpoint) -> State:
    return "running" if is_awake(state) or state.stale or background.untold(state) else "idle"


def _state_of_task(task: TaskInfo) -> State:
    if task.status not in OPEN:
        return "closed"
    # It may be queued only for the sake of those under it.
    if isinstance(task, Task) and task.checkpoint and task.delivered:
        return running_or_idle(task.checkpoint)
    return "running"


def status_of(
    state: Checkpoint, run_id: str, condition: State, pending: list[Request], to: list[int]
) -> Status:
    """`to` holds the task numbers from this agent down to the one that is asked about."""
    status = _of_checkpoint(state, run_id, condition)
    status.position = state.position
    tasks: Sequence[TaskInfo] = state.tasks
    for number in to:
        if not 0 < number <= len(tasks):
            raise Refused(f"{status.agent} holds no task number {number}")
        task, above = tasks[number - 1], status
        status = _of_task(task, "closed" if above.state == "closed" else _state_of_task(task))
        status.position = [*above.position, number]
        if status.elsewhere:
            break
        tasks = task.checkpoint.tasks if isinstance(task, Task) and task.checkpoint else task.tasks

    position = [*state.position, *to]
    status.pending = [r for r in pending if r.position[: len(position)] == position]
    decisions = state.approvals.decisions
    status.decisions = [d for d in decisions if d.request.position[: len(position)] == position]
    return status


def _of_checkpoint(state: Checkpoint, run_id: str, condition: State) -> Status:
    return Status(
        run_id=run_id,
        agent=state.agent,
        state=condition,
        turn=state.turn,
        output=state.output,
        usage=state.budget.usage,
        deferred=state.deferred,
        unread=len(state.inbox),
        at_rest=not (is_awake(state) or state.stale),
        tasks=[_as_known(task) for task in state.tasks],
        ignored=state.ignored,
    )


def _as_known(task: Task) -> TaskInfo:
    """What a running child said of its own tasks at its last stop is out of date."""
    return task.info().model_copy(update={"tasks": []} if task.status == "running" else {})


def _of_task(task: TaskInfo, condition: State) -> Status:
    # Before its start is on record, a query of its id could reach an earlier execution.
    elsewhere = isinstance(task, Task) and task.status == "running" and bool(task.execution)
    if isinstance(task, Task) and task.checkpoint and not elsewhere:
        return _of_checkpoint(task.checkpoint, task.run_id, condition)
    return Status(
        run_id=task.run_id,
        agent=task.executor,
        state=condition,
        elsewhere=elsewhere,
        output=task.output,
        usage=task.usage,
        unread=len(task.unread),
        tasks=task.tasks,
    )
