"""Run a graph of tasks. The supervisor starts them; this opens them and reads how they ended."""

from batonpass.types.checkpoint import Task
from batonpass.types.steps import Assignment, Finish, RunTasks
from batonpass.workflows import desk
from batonpass.workflows.children.reports import report_plan, report_task
from batonpass.workflows.children.rules import OPEN
from batonpass.workflows.execution import Execution, Halted, LimitReached
from batonpass.workflows.lifecycle.rules import reopen
from batonpass.workflows.steps.outcome import conclude


async def run_tasks(run: Execution, step: RunTasks) -> None:
    if not step.numbers:
        if error := _objection(run, step):
            return step.fail(error)
        by_id = {each.task_id: _open(run, step, each) for each in step.assignments}
        for task in by_id.values():
            task.after = [by_id[name].number for name in task.assignment.depends_on]

    tasks = run.tasks.of(step)
    await run.until(lambda: _fatal(tasks) or not any(task.status in OPEN for task in tasks))
    if failed := _fatal(tasks):
        run.fail(f"task {failed.id}", failed.reason or "")
        raise Halted
    for task in tasks:
        if task.limit and task.status == "incomplete" and run.ledger.owns(task.limit):
            raise LimitReached(task.limit)

    last = tasks[-1]
    if step.is_plan:
        conclude(run, step, report_plan(tasks), any(task.status != "done" for task in tasks))
    elif last.status == "done" and last.assignment.then:
        _pass_on(run, step, last, last.assignment.then)
    else:
        text = report_task(last, run.shelf)
        conclude(run, step, text, is_error=last.status not in ("done", "asking"))
        if last.status == "done" and last.assignment.return_to:
            _return_up(run, last, last.assignment.return_to)


async def abandon_tasks(run: Execution, step: RunTasks) -> None:
    """After an interrupt. The model is told what did finish, so that it need not order it again."""
    tasks = run.tasks.of(step)
    for task in tasks:
        if task.status in OPEN:
            run.tasks.mark(task, "cancelled")
            await desk.drop(run, task, "the agent was interrupted")
    if tasks and step.result is None:
        reports = (
            [report_plan(tasks)] if step.is_plan else [report_task(t, run.shelf) for t in tasks]
        )
        text = "\n\n".join(["The agent was interrupted during this call.", *reports])
        conclude(run, step, text, is_error=True)


def _objection(run: Execution, step: RunTasks) -> str | None:
    for each in step.assignments:
        task = run.tasks.find(each.task_id, each.agent, "bidirectional")
        if task and each.mode == "bidirectional" and task.status in OPEN:
            return f"{each.agent} is already working on task {task.id}."
    return run.shelf.missing(name for each in step.assignments for name in each.artifacts)


def _fatal(tasks: list[Task]) -> Task | None:
    return next((t for t in tasks if t.status == "failed" and t.assignment.fail_parent), None)


def _open(run: Execution, step: RunTasks, assignment: Assignment) -> Task:
    task = run.tasks.find(assignment.task_id, assignment.agent, "bidirectional")
    # A task that vanished has no true checkpoint, and resuming an old one would repeat its work.
    if task and assignment.mode == "bidirectional" and not (task.lost or task.status in OPEN):
        if task.checkpoint:
            reopen(task.checkpoint)
        run.tasks.follow_up(task, assignment.model_copy())
    else:
        task = run.tasks.add(assignment.model_copy())
    step.numbers.append(task.number)
    return task


def _pass_on(run: Execution, step: RunTasks, task: Task, then: Assignment) -> None:
    text = (
        f"{task.executor} has finished task {task.id} and passes it on to you.\n\n"
        f"The task was:\n{task.assignment.input}"
    )
    names = [name for name in task.assignment.artifacts if name not in task.versions]
    passed = then.model_copy(update={"task_id": task.id, "input": text, "artifacts": names})
    # As its dependant, it is given the result and the very versions that came back.
    _open(run, step, passed).after = [task.number]


def _return_up(run: Execution, task: Task, agent: str) -> None:
    """The result finishes this agent's task too, unless this is where it was sent."""
    state = run.state
    if agent in (state.agent, task.delegator) or not state.place or agent not in state.place.chain:
        return
    # Of several ways to end one turn, the first wins.
    if not any(step.transfers for step in state.steps):
        state.steps.append(Finish(output=task.output, return_to=agent))
