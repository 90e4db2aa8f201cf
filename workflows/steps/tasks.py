"""Run a graph of tasks. This opens them and reads how they ended; `Children` starts them."""

from dataclasses import dataclass

from temporalio import workflow

from batonpass.types.checkpoint import Task
from batonpass.types.steps import Assignment, Finish, RunTasks
from batonpass.workflows.approvals.component import Approvals
from batonpass.workflows.budget.component import LimitReached
from batonpass.workflows.budget.rules import BudgetRules
from batonpass.workflows.children.reports import report_plan, report_task
from batonpass.workflows.children.rules import OPEN, TaskRules
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.kernel.waiting import Halted, wait
from batonpass.workflows.lifecycle.rules import reopen
from batonpass.workflows.steps.guards import Guards
from batonpass.workflows.steps.results import Results


@dataclass
class TasksStep:
    execution: Execution
    tasks: TaskRules
    budget: BudgetRules
    approvals: Approvals
    guards: Guards
    results: Results

    async def __call__(self, step: RunTasks) -> None:
        if not step.numbers:
            if error := self._why_not(step):
                return step.fail(error)
            by_id = {each.task_id: self._open(step, each) for each in step.assignments}
            for task in by_id.values():
                task.after = [by_id[name].number for name in task.assignment.depends_on]
                self.guards.note_checked(task)
                inherited = self.tasks.artifacts_following(task)
                follows = inherited and workflow.patched("artifacts-follow-tasks")
                task.inherited = inherited if follows else {}
            # The marker is missing if an older worker took this step, and so waited for the task.
            is_wanted = step.assignments[0].background and not step.is_plan
            if is_wanted and workflow.patched("background-tasks"):
                return self._leave_running(step, self.tasks[step.numbers[0]])

        tasks = self.tasks.of(step)
        await self.execution.until(
            lambda: _fatal(tasks) or not any(task.status in OPEN for task in tasks)
        )
        if failed := _fatal(tasks):
            self.execution.fail(f"task {failed.id}", failed.reason or "")
            raise Halted
        for task in tasks:
            if task.limit and task.status == "incomplete" and self.budget.owns(task.limit):
                raise LimitReached(task.limit)

        last = tasks[-1]
        if step.is_plan:
            unfinished = any(task.status != "done" for task in tasks)
            self.results.record(step, report_plan(tasks), is_error=unfinished)
        elif last.status == "done" and last.assignment.then:
            self._pass_on(step, last, last.assignment.then)
        else:
            text = report_task(last, self.tasks.artifacts)
            self.results.record(step, text, is_error=last.status not in ("done", "asking"))
            if last.status == "done" and last.assignment.return_to:
                self._return_up(last, last.assignment.return_to)

    async def abandon(self) -> None:
        """After an interrupt. The model is told what did finish, so that it need not repeat it."""
        await wait(lambda: not any(task.is_awaited for task in self.tasks.running.values()))
        for step in self.execution.state.steps:
            tasks = self.tasks.of(step) if isinstance(step, RunTasks) else []
            for task in tasks:
                if task.status in OPEN:
                    self.tasks.mark(task, "cancelled")
                    await self.approvals.drop(task, "the agent was interrupted")
            if isinstance(step, RunTasks) and tasks and step.result is None:
                one_by_one = (report_task(task, self.tasks.artifacts) for task in tasks)
                reports = [report_plan(tasks)] if step.is_plan else one_by_one
                text = "\n\n".join(["The agent was interrupted during this call.", *reports])
                self.results.record(step, text, is_error=True)

    def _leave_running(self, step: RunTasks, task: Task) -> None:
        task.background, task.call = True, step.model_copy(update={"assignments": []})
        step.numbers = []
        self.results.record(
            step,
            f"{task.executor} has begun task {task.id} in the background. It is not done yet. "
            "Its result will reach you as a message, so go on without waiting for it.",
        )

    def _why_not(self, step: RunTasks) -> str | None:
        for each in step.assignments:
            task = self.tasks.find(each.task_id, each.agent, "bidirectional")
            if task and each.mode == "bidirectional" and task.status in OPEN:
                return f"{each.agent} is already working on task {task.id}."
            if task and task.background and task.told_after is None:
                return f"{each.agent} has just returned task {task.id}. Read its message first."
        names = (name for each in step.assignments for name in each.artifacts)
        return self.tasks.artifacts.missing(names)

    def _open(self, step: RunTasks, assignment: Assignment) -> Task:
        task = self.tasks.find(assignment.task_id, assignment.agent, "bidirectional")
        # A lost task's checkpoint is out of date, and going on from it would repeat work.
        if task and assignment.mode == "bidirectional" and not (task.lost or task.status in OPEN):
            if task.checkpoint:
                reopen(task.checkpoint)
            self.tasks.follow_up(task, assignment.model_copy())
        else:
            task = self.tasks.add(assignment.model_copy())
        step.numbers.append(task.number)
        return task

    def _pass_on(self, step: RunTasks, task: Task, then: Assignment) -> None:
        text = (
            f"{task.executor} has finished task {task.id} and passes it on to you.\n\n"
            f"The task was:\n{task.assignment.input}"
        )
        names = [name for name in task.assignment.artifacts if name not in task.versions]
        passed = then.model_copy(update={"task_id": task.id, "input": text, "artifacts": names})
        # A task that comes after another is given that one's result and artifacts.
        self._open(step, passed).after = [task.number]

    def _return_up(self, task: Task, agent: str) -> None:
        """If the task's result is for an agent further up, it finishes this agent's task too."""
        state = self.execution.state
        is_above = state.place and agent in state.place.chain
        if not is_above or agent in (state.agent, task.delegator):
            return
        # Of several ways to end one turn, the first wins.
        if not any(step.transfers for step in state.steps):
            state.steps.append(Finish(output=task.output, return_to=agent))


def _fatal(tasks: list[Task]) -> Task | None:
    return next((t for t in tasks if t.status == "failed" and t.assignment.fail_parent), None)
