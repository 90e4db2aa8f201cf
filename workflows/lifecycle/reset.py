"""Temporal's Reset, which this workflow turns into a fork.

A reset makes a new execution from the start of a history, and delivers the later signals to it
again. Left alone, that execution would count each approval a second time, and would wait for
children that ended long ago. So it starts nothing. It passes a forked checkpoint on to the next
execution, which asks for its approvals again.
"""

import asyncio

from temporalio import workflow

from batonpass.types.activities import STOP_CHILDREN, StopChildrenInput
from batonpass.types.requests import Withdrawal
from batonpass.workflows.approvals.component import Approvals
from batonpass.workflows.kernel.ending import Ending
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.kernel.pacing import current_task


class Resets:
    def __init__(self, execution: Execution, approvals: Approvals) -> None:
        self.execution, self.approvals = execution, approvals
        self._by_old_release = False
        # The SDK reports a reset only as a new random seed, and only after it has run the
        # handlers of that workflow task's signals. So each handler calls `check` as well.
        loop = asyncio.get_running_loop()

        def on_new_seed(_: int) -> None:
            loop.call_soon(self._on_new_seed)

        workflow.register_random_seed_callback(on_new_seed)
        self.check()

    def check(self) -> None:
        """Halt the execution if it comes from a reset and has replayed up to the reset point."""
        info, execution = workflow.info(), self.execution
        may_be_reset = info.run_id != info.original_execution_run_id
        if execution.state.was_reset or self._by_old_release:
            return
        # `patched` is false in the workflow tasks before the reset point, which are replayed,
        # and true in the first one after it. Its marker tells later replays which one that was.
        if (may_be_reset or workflow.unsafe.is_replaying()) and workflow.patched(
            f"reset-at-{current_task()}"
        ):
            execution.state.was_reset = execution.closed = True
            execution.ending = Ending("continue" if execution.is_root else "paused", abort=True)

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
