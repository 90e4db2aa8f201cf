"""A checkpoint as the start of a run with another id."""

from batonpass.types.checkpoint import Checkpoint
from batonpass.types.requests import (
    ApprovalsState,
    Decision,
    Notification,
    OpenRequest,
    Request,
)
from batonpass.types.result import TaskInfo
from batonpass.workflows.children.rules import child_id
from batonpass.workflows.lifecycle.rules import forget_decisions


def rename(root: Checkpoint, run_id: str) -> None:
    """Move a tree to another id. Its lineage stays, and with it its keys and decisions."""
    ids = {root.origin.root_id: run_id}

    def move(task: TaskInfo, parent_id: str) -> None:
        moved = child_id(parent_id, task.number, task.executor)
        ids[task.run_id] = task.run_id = moved
        parked = getattr(task, "checkpoint", None)
        for inner in [*task.tasks, *(parked.tasks if parked else ())]:
            move(inner, moved)

    for task in root.tasks:
        move(task, run_id)
    root.origin.root_id = run_id
    # A decision is delivered to the id in its request.
    for request in _requests(root.approvals):
        request.root_id, request.run_id = run_id, ids.get(request.run_id, request.run_id)


def _requests(approvals: ApprovalsState) -> list[Request]:
    holders: list[OpenRequest | Decision | Notification] = [
        *approvals.open.values(),
        *approvals.decisions,
        *approvals.notifications,
    ]
    return [each.request for each in holders]


def branch(root: Checkpoint, run_id: str) -> None:
    """Make a fork's start: it shares no key, approval or conversation with the original."""
    forget_decisions(root)
    root.ignored, root.seen_ids, root.finish, root.closing = [], [], None, False
    root.origin.lineage, root.origin.traceparent = "", None
    rename(root, run_id)
