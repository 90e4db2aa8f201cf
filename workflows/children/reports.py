"""How tasks ended, as a delegator's model reads it and as a run's result shows it."""

from batonpass.types.artifacts import as_text
from batonpass.types.checkpoint import Task
from batonpass.types.result import TaskInfo
from batonpass.workflows.artifacts.rules import ArtifactRules


def report_task(task: Task, artifacts: ArtifactRules) -> str:
    parts = [_outcome(task)]
    if task.mode == "bidirectional":
        heading = (
            f"Task {task.id}, from {task.executor}: {_CONDITIONS.get(task.status, task.status)}"
        )
        parts.insert(0, heading)
    if returned := artifacts.pick(task.versions.items()):
        parts.append(f"Artifacts: {'; '.join(artifact.label for artifact in returned)}")
    return "\n\n".join(parts)


def report_plan(tasks: list[Task]) -> str:
    outcomes = (
        {"id": task.id, "agent": task.executor, "status": task.status, "result": _outcome(task)}
        | ({"artifacts": task.artifacts} if task.artifacts else {})
        for task in tasks
    )
    return as_text(list(outcomes))


def as_left(task: TaskInfo) -> TaskInfo:
    """A task of a run that has ended, and so can be neither paused nor running."""
    task = task.model_copy(update={"tasks": [as_left(each) for each in task.tasks]})
    if task.status == "queued" and task.usage.turns:
        task.status, task.reason = "incomplete", f"{task.delegator} stopped before it had finished"
    elif task.status == "running":
        task.status, task.reason = "cancelled", f"{task.delegator} was terminated"
    return task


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
