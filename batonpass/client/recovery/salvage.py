"""Builds one checkpoint with the work of a run and all its children, even after a termination.

A workflow that fails or is cancelled first takes back its children. One that is terminated does
not, and its last state is ahead of its history: it shows tools and children that never started.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import takewhile

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.client import WorkflowExecutionStatus, WorkflowFailureError

from batonpass.client.core.connection import Connection
from batonpass.client.core.executions import last_execution
from batonpass.client.core.lookup import describe
from batonpass.client.core.records import Record, fetch, kind_of, message_of, read
from batonpass.client.core.replayer import state_of
from batonpass.client.core.workflow import TaskRules, child_result, requeue, unaccounted
from batonpass.types.base import Wire
from batonpass.types.checkpoint import Checkpoint, ChildResult, Task
from batonpass.types.errors import Refused, RunNotFound
from batonpass.types.steps import CallTool

CLOSING_SECONDS = 45
"""Longer than a cancelled child takes to learn that its worker was lost."""


@dataclass(frozen=True)
class Salvage:
    client: Connection
    wait: bool
    """Whether to wait for open children to close. Otherwise they are read as they are now."""
    _replaying: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Each replay takes a thread, and there may be hundreds of children."""

    async def checkpoint(self, record: Record) -> Checkpoint:
        async with self._replaying:
            state = await state_of(self.client, _before_unreadable_input(record))
        if not state.agent and (start := _starting_checkpoint(record)) and not start.place:
            state = start  # The input of a retry was refused, so its checkpoint still holds.
        await self._unmark_tools(state, record)
        for task in state.tasks:
            if task.status == "running" and not task.execution:
                task.execution = await self._unrecorded_start(task, record)
        await self._collect(state, record.run_id)
        return state

    async def _unmark_tools(self, state: Checkpoint, record: Record) -> None:
        """Leave `in_flight` only on the calls that may have had an effect."""
        marked = [step for step in state.steps if isinstance(step, CallTool) and step.in_flight]
        if not marked:
            return
        handle = self.client.temporal.get_workflow_handle(record.run_id, run_id=record.execution)
        # History has no event for the start of an activity that is still open.
        untouched = {
            activity.activity_id
            for activity in (await describe(handle)).raw_description.pending_activities
            if activity.state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
            and activity.attempt == 1
        }
        scheduled = {event.activity_id for event in record.all("activity_task_scheduled")}
        steps = start.steps if (start := _starting_checkpoint(record)) else []
        inherited = {step.id for step in steps if isinstance(step, CallTool) and step.in_flight}
        for step in marked:
            started = step.activity_id in scheduled and step.activity_id not in untouched
            step.in_flight = started or step.id in inherited

    async def _unrecorded_start(self, task: Task, record: Record) -> str | None:
        """A child can start just as its parent is terminated, too late for the parent's history."""
        known = {
            event.workflow_execution.run_id
            for event in record.all("child_workflow_execution_started")
        }
        with suppress(RunNotFound):
            child = await describe(self.client.temporal.get_workflow_handle(task.run_id))
            first = child.raw_info.first_run_id
            if child.parent_run_id == record.execution and first not in known:
                return first
        return None

    async def _collect(self, state: Checkpoint, run_id: str) -> None:
        missing = unaccounted(state)
        results = await asyncio.gather(*map(self._child_result, missing))
        tasks = TaskRules(state, run_id)
        for task, result in zip(missing, results, strict=True):
            if result:
                tasks.take_back(task, result)
            else:
                requeue(state, task)
        for task in state.tasks:
            if task.checkpoint:
                await self._collect(task.checkpoint, task.run_id)

    async def _child_result(self, task: Task) -> ChildResult | None:
        """What the task's latest start would have given its parent. None if there was none."""
        if not task.execution:
            return None
        try:
            record = await self._last_of(task.run_id, task.execution)
        except RunNotFound:
            if task.lost and task.mode == "spawned":
                # No step waits for it. Without a checkpoint it stays failed, and the rest go on.
                return ChildResult(status="failed", reason=task.reason, usage=task.usage)
            raise Refused(
                f"The history of {task.run_id} has passed its retention, so what it did is "
                "unknown. Fork the run from an earlier turn to do that work again."
            ) from None
        if record.status == "completed":
            return read(record.end.result, ChildResult)
        state = await self.checkpoint(record)
        if not state.place:  # It could not read its input.
            return None
        if record.status == "failed":
            return child_result(state, "failed", message_of(record.end.failure))
        return child_result(state, "cancelled", f"{task.executor} was stopped")

    async def _last_of(self, run_id: str, execution: str) -> Record:
        """Follows one start through continue-as-new. Other starts may have had the same id."""
        execution = await last_execution(self.client, run_id, execution)
        while True:
            if self.wait:
                await self._let_close(run_id, execution)
            record = await fetch(self.client, run_id, execution)
            if record.status != "continued_as_new":
                return record
            execution = record.end.new_execution_run_id

    async def _let_close(self, run_id: str, execution: str) -> None:
        handle = self.client.temporal.get_workflow_handle(run_id, run_id=execution)
        if (await describe(handle)).status != WorkflowExecutionStatus.RUNNING:
            return
        try:
            # The server asks too, but only of children whose start the parent recorded.
            await handle.cancel()
            async with asyncio.timeout(CLOSING_SECONDS):
                with suppress(WorkflowFailureError):
                    await handle.result(follow_runs=False)
        except TimeoutError:
            raise Refused(
                f"The child {run_id} is still closing, which needs a worker. "
                "Start one with `batonpass worker APP`, and try again."
            ) from None


def _before_unreadable_input(record: Record) -> Record:
    """A worker that could not read an execution's input has done nothing, so the input stands."""
    if record.status != "failed" or len(record.all("workflow_task_completed")) > 1:
        return record
    before = takewhile(lambda event: kind_of(event) != "workflow_task_completed", record.events)
    return replace(record, events=list(before))


class _Start(Wire):
    """An input's checkpoint, whatever is wrong with the rest."""

    checkpoint: Checkpoint | None = None


def _starting_checkpoint(record: Record) -> Checkpoint | None:
    with suppress(ValueError, IndexError):
        return read(record.start.input, _Start).checkpoint
    return None
