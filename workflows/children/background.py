"""Background tasks: those that go on after the call that began them has returned.

The agent is told of each one's end once, by a message or by a tool's result. Until a model turn
has read that, a retry takes the task up again like any other.
"""

from batonpass.types.checkpoint import Checkpoint, Task
from batonpass.types.control import InboxMessage
from batonpass.workflows.children.rules import OPEN


def untold(state: Checkpoint) -> list[Task]:
    """The tasks that are open, or of whose end the agent has yet to be told."""
    return [task for task in state.tasks if task.background and task.told_after is None]


def to_report(state: Checkpoint) -> list[Task]:
    return [task for task in untold(state) if task.status not in OPEN]


def unread(state: Checkpoint) -> list[Task]:
    """The tasks whose ends no model turn has read, unless the agent itself cancelled them."""
    return [
        task
        for task in state.tasks
        if task.background and not task.cancelling and task.told_after in (None, state.turn)
    ]


def find(state: Checkpoint, task_id: str) -> Task | None:
    return next((t for t in reversed(state.tasks) if t.background and t.id == task_id), None)


def tell(state: Checkpoint, task: Task, text: str) -> None:
    """Leave the agent a message about a task. Its first line keeps it apart from a person's."""
    heading = f"[About your background task {task.id}. This message is not from the user.]"
    state.inbox.append(InboxMessage(text=f"{heading}\n\n{text}", by=f"task:{task.id}"))


def resume(state: Checkpoint, task: Task) -> None:
    """For a retry that queues the task again. The transcript may already say that it stopped."""
    if task.told_after is not None:
        task.told_after = None
        tell(state, task, f"{task.executor} has been resumed, and is working on it again.")
