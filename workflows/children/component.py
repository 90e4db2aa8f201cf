"""Starts each task as a child workflow when its turn has come, and takes its result back."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import islice
from typing import Literal

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import (
    CancelledError,
    ChildWorkflowError,
    FailureError,
    WorkflowAlreadyStartedError,
)

from batonpass.types import attributes
from batonpass.types.checkpoint import ChildResult, Place, Task
from batonpass.types.payloads import pack, unpack
from batonpass.types.relatives import RelativeSignal
from batonpass.types.result import TaskStatus
from batonpass.types.start import WORKFLOW, Delegation, RunInput
from batonpass.workflows.approvals.component import Approvals
from batonpass.workflows.approvals.rules import answerers
from batonpass.workflows.budget.component import Budgets, LimitReached
from batonpass.workflows.children import background
from batonpass.workflows.children.rules import TaskRules
from batonpass.workflows.inbox import rules as inbox
from batonpass.workflows.kernel.activities import cause_of
from batonpass.workflows.kernel.component import Component
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.kernel.waiting import Halted, wait
from batonpass.workflows.lifecycle.rules import conversation_key
from batonpass.workflows.ui import summaries

ID_TAKEN_ATTEMPTS = 30

Child = workflow.ChildWorkflowHandle[object, RawValue]
Command = Literal["pause", "stop", "close", "cancel"]


class Children(Component):
    description = "starting a child"

    def __init__(
        self,
        execution: Execution,
        tasks: TaskRules,
        budgets: Budgets,
        approvals: Approvals,
        refresh_profile: Callable[[], Awaitable[None]],
        hold_for_approval: Callable[[Task], bool],
    ) -> None:
        self.execution, self.tasks, self._hold_for_approval = execution, tasks, hold_for_approval
        self.budgets, self.approvals, self._refresh_profile = budgets, approvals, refresh_profile
        self.closing_spawned = False
        """The agents that were spawned under this one are being closed."""
        self.received_bytes = 0
        self._signalled_results: dict[int, ChildResult] = {}

    def receive(self, signal: RelativeSignal) -> None:
        # Before a child has started, the signal can only be from an earlier one with its id.
        task = self.tasks.running.get(signal.sender)
        if signal.child_result and task and task.execution:
            self._signalled_results[signal.sender] = signal.child_result

    async def run(self) -> None:
        while True:
            if not (task := self._next()):
                await wait(self._next)
                continue
            try:
                if not self.execution.state.begun:
                    # It was spawned during the first turn, so this agent's budget is not known yet.
                    await self._refresh_profile()
                    continue
                if limit := self.budgets.rules.depth_limit():
                    raise LimitReached(limit)
                if not task.counted:
                    await self.budgets.afford("child")
            except LimitReached as reached:
                task.limit = reached.limit
                self.tasks.mark(task, "incomplete", str(reached.limit))
            except Halted:
                pass
            else:
                if task.status != "queued" or self.execution.holding:
                    continue
                if not self._hold_for_approval(task):
                    self.tasks.count(task)
                    payload = pack(self._input_for(task))
                    task.execution = None
                    self.tasks.mark(task, "running")
                    running = self._run_child(task, payload)
                    self.execution.background.start_required(running, f"task {task.id}")

    async def close_spawned(self) -> bool:
        """Close the agents that were spawned under this one. True if there were none left."""
        for task in background.untold(self.execution.state):
            if task.status in ("queued", "idle"):
                self.tasks.mark(task, "cancelled")
        remaining = self.tasks.open_spawned()
        for task in remaining:
            if task.status != "running" and task.checkpoint:
                inbox.close(task.checkpoint)
                self.tasks.mark(task, "queued")
        self.closing_spawned = bool(remaining)
        try:
            await self.execution.until(lambda: not self.tasks.has_work)
        finally:
            self.closing_spawned = False
        return not remaining

    def _next(self) -> Task | None:
        execution = self.execution
        if not self.tasks.queue or execution.halted or execution.holding or execution.state.stale:
            return None
        return self.tasks.next(self.budgets.rules.concurrency)

    def _input_for(self, task: Task) -> RunInput:
        state, budget = self.execution.state, self.budgets.rules
        free = budget.concurrency - len(self.tasks.running)
        starting_now = len(list(islice(self.tasks.startable(), free)))
        text, artifacts = ("", []) if task.delivered else self.tasks.briefing(task)
        place = Place(
            task_id=task.id,
            mode=task.mode,
            chain=[*state.path[:-1], task.delegator],
            position=[*state.position, task.number],
            answerers=answerers(state),
        )
        conversation = None
        if task.assignment.session:
            # No agent has an empty name, so this is no other conversation's key.
            conversation = conversation_key(task.assignment.session, ["", task.executor])
        elif task.assignment.conversation:
            base = state.origin.conversation_id or state.origin.lineage
            conversation = conversation_key(base, [*place.chain[1:], task.executor])
        return RunInput.model_construct(
            agent=task.executor,
            input=text or None,
            artifacts=artifacts,
            checkpoint=task.checkpoint,
            task=Delegation(
                place=place,
                origin=state.origin,
                share=budget.lend(task.number, starting_now),
                conversation=conversation,
                salt=state.salt,
            ),
        )

    async def _run_child(self, task: Task, payload: RawValue) -> None:
        execution, tasks = self.execution, self.tasks
        child = await self._start(task, payload)
        if child is None:
            execution.state.budget.loans.pop(task.number)
            if execution.halted:
                return tasks.mark(task, "queued")
            return tasks.mark(task, "failed", f"another workflow has the id {task.run_id}")
        task.execution = child.first_execution_run_id
        was_cancelled_here = await self._steer(task, child) == "cancel"
        try:
            raw: RawValue = await child
            self.received_bytes += len(raw.payload.data)
            result: ChildResult | None = unpack(raw, ChildResult)
        except ChildWorkflowError as error:
            # A workflow that fails or is cancelled returns nothing, so a child signals first.
            result, cause = self._signalled_results.pop(task.number, None), error.cause or error
        if not result or result.status in ("failed", "cancelled", "incomplete"):
            await self.approvals.drop(task, f"{task.executor} has stopped")
        execution.progressed = True
        if result:
            tasks.take_back(task, result)
        else:
            task.lost = True
            self.budgets.rules.forfeit(task.number)
            status: TaskStatus = "cancelled" if isinstance(cause, CancelledError) else "failed"
            tasks.mark(task, status, f"{task.executor} was stopped: {cause_of(cause)}")
        stopped_on_purpose = not was_cancelled_here and (task.lost or task.status == "cancelled")
        if task.mode == "spawned" and stopped_on_purpose:
            task.checkpoint = None  # So a retry of the run does not bring it back.

    async def _start(self, task: Task, payload: RawValue) -> Child | None:
        execution, state = self.execution, self.execution.state
        for _ in range(ID_TAKEN_ATTEMPTS):
            await execution.pacer.make_room(payload)
            if execution.halted:
                break
            try:
                return await workflow.start_child_workflow(
                    WORKFLOW,
                    payload,
                    id=task.run_id,
                    result_type=RawValue,
                    parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
                    search_attributes=attributes.at_start(state.origin, task.executor, task.id),
                    static_summary=summaries.child(state, task),
                )
            except WorkflowAlreadyStartedError:
                # The children of an earlier run with this id outlive it for a moment.
                summary = "Waiting for an earlier child with this id to close"
                await wait(lambda: execution.halted, 2, summary)
        return None

    def _command_for(self, task: Task) -> Command | None:
        """What this agent wants of a running child now."""
        execution = self.execution
        # An interrupt is for the agent's own work, and leaves spawned and background tasks alone.
        if execution.is_aborting or (execution.aborted and task.is_awaited):
            return "cancel"
        if task.background and (task.cancelling or execution.state.closing):
            return "cancel"
        if execution.ending:
            return "stop" if execution.is_over else "pause"
        return "close" if self.closing_spawned else None

    async def _steer(self, task: Task, child: Child) -> Command | None:
        """Send the child its grants of budget and each new command. Returns the last command."""
        tell, loan = self.execution.relatives.tell, self.execution.state.budget.loans[task.number]

        def has_news() -> bool:
            is_new = self._command_for(task) not in (None, command)
            return child.done() or loan.unsent is not None or is_new

        command: Command | None = None
        while command != "cancel":
            await wait(has_news)
            if child.done():
                break
            if grant := loan.unsent:
                loan.unsent = None
                await tell(task.run_id, grant=grant)
            elif (command := self._command_for(task)) == "cancel":
                with suppress(FailureError):
                    await workflow.get_external_workflow_handle(task.run_id).cancel()
            elif command == "stop":
                await tell(task.run_id, stop=f"{task.delegator} stopped before it had finished")
            else:
                await tell(task.run_id, pause=command == "pause", close=command == "close")
        return command
