"""What a delegator's model reads when its tasks have ended."""

from collections.abc import Mapping

from batonpass.types.artifacts import Artifact, as_text
from batonpass.types.checkpoint import Task


def report_task(task: Task, artifacts: Mapping[str, Artifact]) -> str:
    parts = [_outcome(task)]
    if task.mode == "bidirectional":
        heading = (
            f"Task {task.id}, from {task.executor}: {_CONDITIONS.get(task.status, task.status)}"
        )
        parts.insert(0, heading)
    if task.artifacts:
        parts.append(f"Artifacts: {'; '.join(artifacts[name].label for name in task.artifacts)}")
    return "\n\n".join(parts)


def report_plan(tasks: list[Task]) -> str:
    outcomes = (
        {"id": task.id, "agent": task.executor, "status": task.status, "result": _outcome(task)}
        | ({"artifacts": task.artifacts} if task.artifacts else {})
        for task in tasks
    )
    return as_text(list(outcomes))


_CONDITIONS = {
    "done": "complete.",
    "asking": "not complete. To go on with it, hand off again with this task_id.",
}


def _outcome(task: Task) -> str:
    if task.status in ("done", "asking"):
        return as_text(task.output)
    reason = task.reason or f"{task.executor} was {task.status}"
    if task.status == "incomplete" and task.output:
        return f"{reason}. Its work so far:\n{as_text(task.output)}"
    return reason
