"""Keeps background tasks in step with the original.

In a trial, tools and people take no time. A task would then end at another point of its parent's
work than it did, and the parent would seem to have changed. So each waits for the other.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable

from temporalio import activity
from temporalio.common import RawValue

from batonpass.backtest.sandbox.state import TrialState
from batonpass.types.checkpoint import Task
from batonpass.types.payloads import unpack
from batonpass.types.result import Status

PATIENCE_SECONDS = 30
"""A trial that has taken another way may never come to the point that is waited for."""
POLL_SECONDS = 0.05


async def wait_for_parent(trial: TrialState, run_id: str) -> None:
    """Hold a task's end until its parent reaches the turn in which the original's task ended."""
    parent_id = run_id.rpartition("/")[0]
    tasks = trial.original.background_tasks(parent_id)
    if not (task := next((each for each in tasks if each.run_id == run_id), None)):
        return

    async def is_due() -> bool:
        parent, due = trial.branches[parent_id], task.told_after or 0
        is_next = not any(parent.turn <= (each.told_after or 0) < due for each in tasks)
        # A task that the original cancelled waits one turn more, so that it is cancelled again.
        has_come = parent.turn >= due + task.cancelling
        return has_come or (parent.has_answered and is_next) or trial.is_stopped(parent_id)

    await _until(is_due)


async def wait_for_tasks(trial: TrialState, run_id: str, turn: int) -> None:
    """Hold a turn's end until the tasks that ended during it in the original have ended."""

    def is_due(task: Task) -> bool:
        return task.told_after == turn and not task.cancelling

    due = {task.run_id for task in trial.original.background_tasks(run_id) if is_due(task)}

    async def have_ended() -> bool:
        handle = activity.client().get_workflow_handle(run_id)
        tasks = unpack(await handle.query("status", result_type=RawValue), Status).tasks
        return not any(t.run_id in due and t.status in ("queued", "running") for t in tasks)

    if due:
        await _until(have_ended)


async def _until(condition: Callable[[], Awaitable[bool]]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not await condition() and time.monotonic() < deadline:
        activity.heartbeat()  # Its reply is how the activity learns that it is cancelled.
        await asyncio.sleep(POLL_SECONDS)
