"""The `status` query: this agent, or one below it."""

from batonpass.types.checkpoint import Checkpoint, Task
from batonpass.types.errors import Refused
from batonpass.types.result import State, Status
from batonpass.workflows.execution import Execution
from batonpass.workflows.rules.inbox import is_awake


def state_of(run: Execution) -> State:
    if run.closed:
        return "closed"
    if run.desk.pending() or (not run.is_root and None in run.asked.values()):
        return "suspended"
    return "running" if is_awake(run.state) or run.state.stale else "idle"


def status_of(run: Execution, to: list[int]) -> Status:
    status = _of_checkpoint(run.state, run.id, state_of(run))
    status.position, status.waiting_for = run.state.position, run.waiting_for
    state: Checkpoint | None = run.state
    for number in to:
        if state is None or not 0 < number <= len(state.tasks):
            raise Refused(f"{status.agent} holds no task number {number}")
        task = state.tasks[number - 1]
        status = _of_task(task).model_copy(update={"position": [*status.position, number]})
        if task.status == "running":
            break
        state = task.checkpoint

    position = [*run.state.position, *to]
    status.pending = [r for r in run.desk.pending() if r.position[: len(position)] == position]
    decisions = run.state.desk.decisions
    status.decisions = [d for d in decisions if d.request.position[: len(position)] == position]
    return status


def _of_checkpoint(state: Checkpoint, run_id: str, condition: State) -> Status:
    return Status(
        run_id=run_id,
        agent=state.agent,
        state=condition,
        turn=state.turn,
        output=state.output,
        usage=state.accounts.usage,
        unread=len(state.inbox),
        tasks=[task.info() for task in state.tasks],
        ignored=state.ignored,
    )


def _of_task(task: Task) -> Status:
    states: dict[str, State] = {"queued": "running", "running": "running", "idle": "idle"}
    condition = states.get(task.status, "closed")
    if task.checkpoint and task.status != "running":
        return _of_checkpoint(task.checkpoint, task.run_id, condition)
    return Status(
        run_id=task.run_id,
        agent=task.executor,
        state=condition,
        # Before its start is on record, a query of its id could reach an earlier execution.
        elsewhere=task.status == "running" and task.execution is not None,
        output=task.output,
        usage=task.usage,
        tasks=task.tasks,
    )
