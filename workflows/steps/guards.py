"""Checks a task's binding for approval again, if the task had to wait before it could start.

A task may be queued for days, and a deploy may give its binding `needs_approval` meanwhile.
"""

from temporalio import workflow

from batonpass.types.activities import APPLY_EDIT, EditInput
from batonpass.types.checkpoint import Task
from batonpass.types.requests import Ask
from batonpass.types.steps import RunTasks, Step
from batonpass.workflows.children.rules import TaskRules
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.kernel.pacing import current_task
from batonpass.workflows.steps.approval import AskPerson
from batonpass.workflows.ui import summaries


class Guards:
    def __init__(self, execution: Execution, tasks: TaskRules, ask_person: AskPerson) -> None:
        self.execution, self.tasks, self._ask_person = execution, tasks, ask_person
        self._checked_in: dict[int, int] = {}
        """For each task, the workflow task in which its binding was last known to allow it."""

    def note_checked(self, task: Task) -> None:
        self._checked_in[task.number] = current_task()

    def hold(self, task: Task) -> bool:
        """True if the task must not start yet. It is then held until its check is done."""
        if self._checked_in.get(task.number) == current_task():
            return False
        step = self.tasks.step_of(task)
        if step is None or (task.delivered and not task.ask_again):
            return False
        if step.is_approved and not self._ask_person.may_have_approvers(step):
            return False
        if not workflow.patched("check-queued-tasks"):
            return False
        self.tasks.held.add(task.number)
        self.execution.background.start_required(self._check(step, task), step.name)
        return True

    async def _check(self, step: RunTasks, task: Task) -> None:
        execution = self.execution
        try:
            # This activity makes a step of any arguments, with the request that they need today.
            alone = EditInput(
                caller=execution.caller(), tool=step.name, arguments=_arguments_for(task, step)
            )
            summary = summaries.check_task(execution.state, task)
            today = (
                await execution.activities.call(
                    APPLY_EDIT, alone, summary, abort=lambda: execution.aborted
                )
            ).step
            if today.ask and not await self._is_covered(step, today.ask):
                today.id = step.id
                self._follow(task, await self._decide(today, today.ask))
            self.note_checked(task)
        finally:
            self.tasks.held.discard(task.number)

    async def _is_covered(self, step: RunTasks, ask: Ask) -> bool:
        """Whether the approval of the whole step is still enough for one of its tasks."""
        if not step.is_approved:
            return False
        is_unchanged = all(each in step.approvers for each in ask.approvers)
        if is_unchanged and not self._ask_person.must_recheck(step):
            return True
        # A copy, since the step is under way and only this task can still be asked about.
        return await self._ask_person.recheck_binding(step.model_copy())

    async def _decide(self, step: Step, ask: Ask) -> Step:
        step = await self._ask_person(step, ask)
        if not ask.approvers or step.result:
            return step
        await self._ask_person.recheck(step)
        return await self._decide(step, step.ask) if step.ask else step

    def _follow(self, task: Task, decided: Step) -> None:
        if task.status != "queued":
            return
        if decided.result:
            return self.tasks.mark(task, "skipped", decided.result.text)
        if any(each.edited for each in decided.decisions):
            edited = decided.assignments[0] if isinstance(decided, RunTasks) else None
            if decided.ask or task.delivered or not edited or edited.agent != task.executor:
                reason = "A person changed the task in a way that it could no longer take."
                return self.tasks.mark(task, "skipped", reason)
            task.assignment = edited


def _arguments_for(task: Task, step: RunTasks) -> dict[str, object]:
    """The arguments of a call that would ask for this one task."""
    if not step.is_plan:
        return step.arguments
    planned = step.arguments["tasks"][step.numbers.index(task.number)]
    return {"tasks": [planned | {"depends_on": []}]}
