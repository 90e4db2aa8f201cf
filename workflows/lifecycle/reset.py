"""Temporal's Reset, which this workflow turns into a fork.

A reset makes a new execution from the start of a history, and delivers the later signals to it
again. Left alone, that execution would count each approval a second time, and would wait for
children that ended long ago. So it starts nothing. It passes a forked checkpoint on to the next
execution, which asks for its approvals again.
"""

import asyncio

from temporalio import workflow

from batonpass.sdk_private import has_marker
from batonpass.types.activities import STOP_CHILDREN, StopChildrenInput
from batonpass.types.requests import Withdrawal
from batonpass.workflows.approvals.component import Approvals
from batonpass.workflows.kernel.ending import Ending
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.kernel.pacing import current_task


def _marker() -> str:
    return f"reset-at-{current_task()}"


class Resets:
    def __init__(self, execution: Execution, approvals: Approvals) -> None:
        self.execution, self.approvals = execution, approvals
        self._by_old_release = False
        # The SDK reports a reset only as a new random seed, and only after it has run the
        # handlers of that workflow task's signals. So each handler checks as well.
        loop = asyncio.get_running_loop()

        def on_new_seed(_: int) -> None:
            loop.call_soon(self._on_new_seed)

        workflow.register_random_seed_callback(on_new_seed)
        self.check()

    async def check_in_handler(self) -> None:
        """As `check`, but only once each update of this workflow task has been accepted.

        A reset delivers signals and updates again in their order, but a replay of that takes the
        signals first. The marker must have the same place among the commands both times.
        """
        if self._is_at_reset_point():
            await asyncio.sleep(0)
            self.check()

    def check(self) -> None:
        """Halt the execution if it comes from a reset and has replayed up to the reset point."""
        execution = self.execution
        if self._is_at_reset_point() and workflow.patched(_marker()):
            execution.state.was_reset = execution.closed = True
            execution.ending = Ending("continue" if execution.is_root else "paused", abort=True)

    def _is_at_reset_point(self) -> bool:
        if self.execution.state.was_reset or self._by_old_release:
            return False
        # The workflow tasks before the reset point are replayed, and the first one after it is
        # not. That one records a marker, which tells later replays which one it was.
        if workflow.unsafe.is_replaying():
            return has_marker(_marker())
        return workflow.info().run_id != workflow.info().original_execution_run_id

    def _on_new_seed(self) -> None:
        self._by_old_release = False
        self.check()
        # With no marker here, 0.1.0 handled this reset, and the run goes on as it began.
        self._by_old_release = not self.execution.state.was_reset

    async def clean_up(self) -> None:
        """Stop what the execution before the reset left behind: its children and its requests."""
        execution = self.execution
        children = StopChildrenInput(root_id=execution.state.origin.root_id)
        await execution.activities.call(STOP_CHILDREN, children, "Stop the children from before")
        own = Withdrawal(position=execution.state.position, reason="the run was reset")
        await self.approvals.withdraw(own)
