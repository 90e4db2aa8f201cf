"""Carries out a turn's steps. A step holds its own progress, so it can resume from any point."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ActivityError

from batonpass.types.budget import Limit
from batonpass.types.requests import Withdrawal
from batonpass.types.steps import CallTool, RunTasks, Step
from batonpass.workflows.approvals.component import Approvals
from batonpass.workflows.audit.component import AuditTrail
from batonpass.workflows.budget.component import Budgets, LimitReached
from batonpass.workflows.children.rules import TaskRules
from batonpass.workflows.jobs.component import Jobs
from batonpass.workflows.kernel.activities import cause_of
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.kernel.waiting import Halted, wait
from batonpass.workflows.steps.approval import AskPerson
from batonpass.workflows.steps.background import BackgroundStep
from batonpass.workflows.steps.finish import FinishStep
from batonpass.workflows.steps.guards import Guards
from batonpass.workflows.steps.handoff import HandOffStep
from batonpass.workflows.steps.results import Results
from batonpass.workflows.steps.tasks import TasksStep
from batonpass.workflows.steps.tool import ToolStep
from batonpass.workflows.transcript.rules import TranscriptRules


class Steps:
    def __init__(
        self,
        execution: Execution,
        approvals: Approvals,
        audit: AuditTrail,
        budgets: Budgets,
        jobs: Jobs,
        tasks: TaskRules,
        transcript: TranscriptRules,
    ) -> None:
        self.execution, self.approvals, self.transcript = execution, approvals, transcript
        self._audit = audit
        results = Results(tasks.artifacts)
        self._ask_person = AskPerson(execution, approvals, results)
        self.guards = Guards(execution, tasks, self._ask_person)
        self._run_tasks = TasksStep(
            execution, tasks, budgets.rules, approvals, self.guards, results
        )
        self.background = BackgroundStep(execution, tasks, budgets.rules, approvals, results)
        self._kinds: dict[str, Callable[[Any], Awaitable[None]]] = {
            "tool": ToolStep(execution, audit, budgets, jobs, results),
            "tasks": self._run_tasks,
            "check_task": self.background,
            "handoff": HandOffStep(execution, budgets, results),
            "finish": FinishStep(execution.state, results),
        }

    async def carry_out(self) -> None:
        """Run the open steps side by side, and last the one that hands off or finishes."""
        execution, steps = self.execution, self.execution.state.steps
        limits: list[Limit] = []

        async def in_order(indexes: list[int], transfer: bool = False) -> None:
            for index in indexes:
                try:
                    await self._advance(index, transfer)
                except Halted:
                    if execution.is_over or execution.state.interrupted:
                        self._audit.note_stopped(steps[index])
                    raise
                except LimitReached as reached:
                    self._audit.note_stopped(steps[index])
                    # The step stays open for a retry. Steps beside it go on, but none after it.
                    limits.append(reached.limit)
                    has_later = not transfer and index != indexes[-1]
                    if has_later and workflow.patched("keep-order-at-a-limit"):
                        return
                except ActivityError as error:
                    execution.fail(steps[index].name, cause_of(error))

        everything = list(range(len(steps)))
        if execution.state.profile.one_by_one or len(steps) == 1:
            await in_order(everything)
        else:
            running = [execution.background.start(in_order([i]), steps[i].name) for i in everything]
            await wait(partial(_are_done, running))
        if limits and not execution.state.interrupted:
            raise LimitReached(limits[0])
        if execution.halted:
            raise Halted
        await in_order([i for i, step in enumerate(steps) if step.transfers], transfer=True)
        self.transcript.add_results()

    async def _advance(self, index: int, transfer: bool) -> None:
        """Take one step to its result, asking a person whenever it needs one."""
        steps = self.execution.state.steps
        while (step := steps[index]).result is None:
            if self.execution.halted:
                raise Halted
            if step.ask:
                steps[index] = await self._ask_person(step, step.ask)
                self._audit.note_answered(steps[index])
            elif step.transfers and not transfer:
                return
            elif self.execution.holding:
                await self.execution.until(lambda: not self.execution.holding)
            elif not _has_tasks(step) and self._ask_person.must_recheck(step):
                await self._ask_person.recheck_binding(step)
                self._audit.note_answered(step)
            else:
                await self._kinds[step.kind](step)
                self._audit.note_carried_out(step)
                self.execution.progressed = True

    async def abandon(self) -> None:
        """After an interrupt: give every open call its one result, and go idle."""
        state = self.execution.state
        await self._run_tasks.abandon()
        for step in state.steps:
            if step.result is None:
                step.fail(f"The agent was interrupted during this call. {_effect_of(step)}")
        if state.steps:
            reason = "the agent was interrupted"
            own = Withdrawal(position=state.position, below=False, reason=reason)
            await self.approvals.withdraw(own)
        self.transcript.add_results()
        state.unread_failure, state.finish = None, None
        state.interrupted, state.idle = False, True


def _has_tasks(step: Step) -> bool:
    """Tasks that are open already are checked by `Guards`, as each starts."""
    return isinstance(step, RunTasks) and bool(step.numbers)


def _effect_of(step: Step) -> str:
    """What a model is told of a call that was interrupted."""
    if isinstance(step, CallTool) and step.deferred and step.deferred.job:
        return f"Its job {step.deferred.job} was started, and may yet finish."
    is_in_flight = isinstance(step, CallTool) and step.in_flight
    if is_in_flight or (step.ask and step.ask.kind == "unknown_outcome"):
        return "It is unknown whether it took effect."
    return "It did not finish."


def _are_done(running: list[asyncio.Task[None]]) -> bool:
    """Removes finished tasks from the list, since this is called after each event in the run."""
    while running and running[-1].done():
        running.pop()
    return not running
