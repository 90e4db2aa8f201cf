"""From the last entry of a history to how its agent ended."""

from typing import Any

from batonpass.client.core.records import message_of, read
from batonpass.types.checkpoint import ChildResult
from batonpass.types.result import Result


def ending_of(
    kind: str, body: Any, is_child: bool, cancel_reason: str | None
) -> dict[str, Any] | None:
    """The fields of the `ended` event, or None if this entry of a history ends no run."""
    match kind.removeprefix("workflow_execution_"):
        case "completed":
            end = read(body.result, ChildResult) if is_child else read(body.result, Result)
            unstarted = [task for task in end.tasks if task.status == "skipped" or task.limit]
            return {
                "status": end.status,
                "output": end.output,
                "reason": end.reason,
                "tasks": [task for task in unstarted if not task.usage.turns],
            }
        case "failed":
            return {"status": "failed", "reason": message_of(body.failure)}
        case "canceled":
            return {"status": "cancelled", "reason": cancel_reason}
        case "terminated":
            return {"status": "terminated", "reason": body.reason or None}
        case "timed_out":
            return {"status": "terminated", "reason": "Temporal's timeout has passed"}
    return None
