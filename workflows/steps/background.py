"""An agent hears of its background tasks, looks at them and cancels them."""

from dataclasses import dataclass

from batonpass.types.checkpoint import Task
from batonpass.types.steps import CheckTask
from batonpass.workflows.approvals.component import Approvals
from batonpass.workflows.budget.component import LimitReached
from batonpass.workflows.budget.rules import BudgetRules
from batonpass.workflows.children import background
from batonpass.workflows.children.reports import report_task
from batonpass.workflows.children.rules import OPEN, TaskRules
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.kernel.waiting import Halted
from batonpass.workflows.steps.results import Results


@dataclass
class BackgroundStep:
    execution: Execution
    tasks: TaskRules
    budget: BudgetRules
    approvals: Approvals
    results: Results

    async def __call__(self, step: CheckTask) -> None:
        state = self.execution.state
        if not (task := background.find(state, step.task_id)):
            ids = dict.fromkeys(each.id for each in state.tasks if each.background)
            known = ", ".join(list(ids)[-50:]) or "none"
            return step.fail(f"There is no such background task. Your tasks are: {known}.")
        if step.cancel and task.status in OPEN:
            await self._cancel(task)
        text = self._progress(task) if task.status in OPEN else self._end(task)
        self.results.record(step, text)

    def report(self) -> None:
        """Before a turn: leave the agent a message for each task that has ended."""
        state = self.execution.state
        for task in background.to_report(state):
            limit = state.profile.max_result_chars
            background.tell(state, task, self.tasks.artifacts.cap(self._end(task), limit, task.id))

    async def _cancel(self, task: Task) -> None:
        """`Children` cancels a running child. It may still finish, and its result is then kept."""
        task.cancelling = True
        await self.execution.until(lambda: task.status != "running")
        if task.status in OPEN:
            self.tasks.mark(task, "cancelled")
            await self.approvals.drop(task, "its task was cancelled")

    def _progress(self, task: Task) -> str:
        position = [*self.execution.state.position, task.number]
        # Only a root knows the requests.
        prompts = [
            f"It waits for a person: {request.prompt}"
            for request in self.approvals.rules.pending()
            if request.position[: len(position)] == position
        ]
        return "\n".join([f"{task.executor} has not finished task {task.id}.", *prompts])

    def _end(self, task: Task) -> str:
        """How the task ended. That stops the run in the same cases as any other task's end."""
        execution = self.execution
        if task.told_after is None:
            if task.status == "failed" and task.assignment.fail_parent:
                execution.fail(f"task {task.id}", task.reason or "")
                raise Halted
            if task.limit and task.status == "incomplete" and self.budget.owns(task.limit):
                raise LimitReached(task.limit)
            task.told_after = execution.state.turn
        report = report_task(task, self.tasks.artifacts)
        if task.status == "cancelled":
            return f"{report}\n\nWhatever it had done by then still stands."
        if task.status == "done" and task.mode == "delegate":
            return f"{task.executor} has finished. Its answer:\n{report}"
        return report
