"""Checkpoints for the tests of the rules, which need no Temporal."""

from datetime import UTC, datetime

from batonpass.types.checkpoint import Checkpoint, Origin, Place
from batonpass.types.requests import Decision, Request
from batonpass.types.steps import Assignment, RunTasks
from batonpass.workflows.children.rules import TaskRules

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def checkpoint(agent="Lead", position=(), **fields):
    place = Place(task_id="t", chain=["Lead"], position=list(position)) if position else None
    origin = Origin(root_id="run", lineage="first")
    return Checkpoint(origin=origin, agent=agent, first_agent=agent, place=place, **fields)


def delegate(state, status="queued", agent="B", run_id="run", **fields):
    """Open a step with one task, which has this status."""
    tasks, assignment = TaskRules(state, run_id), Assignment(agent=agent, input="go", **fields)
    task = tasks.add(assignment)
    tasks.mark(task, status)
    if assignment.mode != "spawned":
        id = f"1.{task.number}"
        state.steps.append(RunTasks(id=id, assignments=[assignment], numbers=[task.number]))
    return task


def yes(run_id="run", **arguments):
    request = Request(
        id="r",
        kind="approval",
        prompt="Pay?",
        agent="Lead",
        path=["Lead"],
        root_id="run",
        run_id=run_id,
        tool="pay",
        arguments=arguments,
        opened_at=NOW,
    )
    return Decision(request=request, ok=True, at=NOW, arguments=arguments)
