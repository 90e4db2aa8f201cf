"""Every way in which an execution ends: with a result, parked, failed, cancelled or continued."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ActivityError, ApplicationError

from batonpass.types.base import OFFLOAD_BYTES
from batonpass.types.checkpoint import Checkpoint
from batonpass.types.payloads import ENCRYPTION_ALLOWANCE, INLINE_BYTES, pack
from batonpass.types.relatives import RelativeSignal
from batonpass.types.requests import Withdrawal
from batonpass.types.result import Result
from batonpass.types.start import RunInput
from batonpass.workflows.approvals.component import Approvals
from batonpass.workflows.approvals.memo import current_memo
from batonpass.workflows.budget.component import Budgets
from batonpass.workflows.children import background
from batonpass.workflows.children.component import Children
from batonpass.workflows.inbox import rules as inbox
from batonpass.workflows.kernel.activities import cause_of
from batonpass.workflows.kernel.component import Component
from batonpass.workflows.kernel.ending import Ending, cancellation
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.kernel.pacing import bounded
from batonpass.workflows.kernel.waiting import wait
from batonpass.workflows.lifecycle.on_close import fire_on_close
from batonpass.workflows.lifecycle.reset import Resets
from batonpass.workflows.lifecycle.rules import after_reset, child_result, fitting, result_of
from batonpass.workflows.transcript.component import Transcript
from batonpass.workflows.ui.component import Display


class _WasReset(Exception):
    """Ends the wait for children and hooks, which may have ended in the pre-reset execution."""


@dataclass
class Lifecycle(Component):
    description = "its ending"

    execution: Execution
    approvals: Approvals
    budgets: Budgets
    children: Children
    transcript: Transcript
    display: Display
    resets: Resets
    components_are_quiet: Callable[[], bool]

    def receive(self, signal: RelativeSignal) -> None:
        if signal.stop:
            self.execution.stop(Ending("incomplete", signal.stop))
        if signal.close and not self.execution.closed:
            inbox.close(self.execution.state)

    async def finish(self) -> None:
        """The agent has answered, or was told to close."""
        state = self.execution.state
        if not state.closing and (state.inbox or state.long_lived or background.untold(state)):
            # There is more to read, now or later.
            state.finish, state.idle = None, state.long_lived or not state.inbox
            if state.long_lived:
                self.budgets.rules.renew_default_turns()
            return
        if state.finish:
            ending = Ending(state.finish.status, state.finish.reason)
        elif state.long_lived:
            ending = Ending("done")
        else:
            ending = Ending("incomplete", f"{state.agent} was closed before it had finished")
        if not (state.closing or ending.status == "done") or await self.children.close_spawned():
            self.execution.stop(ending)

    async def idle(self) -> None:
        """Wait for a message. A child does so as a task parked in its parent, with no workflow."""
        execution, tasks = self.execution, self.children.tasks
        await self.transcript.save_conversation(release=False)
        await execution.until(
            lambda: inbox.is_awake(execution.state) or not (execution.is_root or tasks.has_work)
        )
        if not inbox.is_awake(execution.state):
            execution.stop(Ending("idle"))
        elif execution.state.inbox and background.untold(execution.state):
            # The run may stay open for days, so each message gets its turns, as in a new run.
            self.budgets.rules.renew_default_turns()

    async def end(self) -> Any:
        """After the loop has stopped: return the result, raise the failure or continue as new."""
        with suppress(_WasReset):
            return await self._end()
        await self.resets.clean_up()
        state = after_reset(self.execution.state, workflow.info().run_id)
        if not self.execution.is_root:
            # Its parent starts it again, unless it has stopped waiting for this child.
            return bounded(pack(child_result(state, "paused")))
        await wait(lambda: not self.approvals.rules.news.has_any())
        await self._continue_as_new(state)

    async def _end(self) -> Any:
        """Until the execution is closed, a stronger ending can arrive during any wait."""
        execution = self.execution
        await self._until_quiet()
        if not execution.is_root or self._ending().status == "continue":
            if not self._is_finished_for_good():
                await execution.guard(self.transcript.store_old_part(), "storing its transcript")
            await self._until_quiet()
        if self._ending().is_final:
            execution.closed = True
            await self._release_conversation()
        self.budgets.read_clock()
        if self._ending().status == "continue":
            await execution.guard(self._continue_as_new(execution.state), "continuing as new")
        ending = self._ending()
        if ending.is_final:
            await self._close(ending)
        return await self._deliver(ending)

    def _ending(self) -> Ending:
        if workflow.cancellation_reason() is not None:
            self.execution.stop(cancellation())
        assert self.execution.ending
        return self.execution.ending

    def _is_finished_for_good(self) -> bool:
        """Whether this is a child whose checkpoint nobody will start again."""
        place = self.execution.state.place
        return (
            self._ending().status == "done" and place is not None and place.mode != "bidirectional"
        )

    async def _until_quiet(self) -> None:
        """Wait for children, hooks and handlers. A cancellation meanwhile cuts them short."""
        execution = self.execution

        def is_quiet() -> bool:
            quiet = execution.background.is_quiet() and self.components_are_quiet()
            return (quiet and workflow.all_handlers_finished()) or execution.state.was_reset

        def is_newly_cancelled() -> bool:
            cancelled = workflow.cancellation_reason() is not None
            return cancelled and not (execution.closed or execution.aborted)

        while not is_quiet():
            await wait(lambda: is_quiet() or is_newly_cancelled())
            self._ending()
        if execution.state.was_reset:
            raise _WasReset

    async def _continue_as_new(self, state: Checkpoint) -> None:
        start = RunInput(agent=state.first_agent, checkpoint=state)
        workflow.continue_as_new(bounded(pack(start)), memo=current_memo())

    async def _release_conversation(self) -> None:
        try:
            await self.transcript.save_conversation(release=True)
        except ActivityError as error:
            self.execution.closed = False
            self.execution.fail("saving its conversation", cause_of(error))

    async def _close(self, ending: Ending) -> None:
        self.execution.closed = True
        ended = Withdrawal(reason=f"the run has ended ({ending.status})")
        self.approvals.rules.withdraw(ended, workflow.now())
        was_closed = self.execution.state.closing and ending.status in ("done", "incomplete")
        await fire_on_close(self.execution, "closed" if was_closed else ending.status)
        await self._until_quiet()

    async def _deliver(self, ending: Ending) -> Any:
        assert ending.status != "continue"
        execution, state = self.execution, self.execution.state
        if execution.is_root and ending.status == "done" and inbox.is_reopened(state):
            await self._continue_as_new(state)
        self.display.show(ending.status)
        if execution.is_root and ending.status in ("done", "incomplete"):
            return _readable(result_of(state, ending.status == "done", ending.reason, ending.limit))
        unread = None
        # The signal is sent again if a message comes meanwhile, or the parent would never see it.
        while not execution.is_root and unread != len(state.inbox):
            unread = len(state.inbox)
            for_parent = child_result(state, ending.status, ending.reason, ending.limit)
            if ending.status not in ("failed", "cancelled"):
                return bounded(pack(for_parent))
            await execution.relatives.tell_parent(child_result=for_parent)
        if ending.status == "cancelled":
            raise asyncio.CancelledError
        raise ApplicationError(ending.reason or "failed", type="RunFailed", non_retryable=True)


def _readable(result: Result) -> RawValue:
    """A root's result, in a form that a client without the store can read if that is possible."""
    payload = bounded(pack(result, whole=True))
    size, most = len(payload.payload.data), INLINE_BYTES - ENCRYPTION_ALLOWANCE
    # A parent workflow has the store, and no way to ask for what is left out.
    if size < OFFLOAD_BYTES - ENCRYPTION_ALLOWANCE or workflow.info().parent:
        return payload
    if size < most:
        return pack(result, whole=True, store_from=INLINE_BYTES)
    slim = fitting(result, most)
    return _readable(slim) if slim.omitted else payload
