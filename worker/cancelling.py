"""Makes a cancelled activity end now, and not at its next heartbeat.

Temporal tells an activity of its cancellation only in the reply to a heartbeat, and heartbeats are
rare because Temporal Cloud bills each one. But the worker that runs the workflow knows at once. If
the activity is in the same process, it is made to heartbeat. If it is a turn in another process,
this worker reports it as cancelled, so that the run need not wait. A tool in another process is
left to find out for itself, because its result must not be lost.

A streamed turn in another process is first asked to stop, through the store, which its worker is
using anyway. It then ends by itself, with the text that viewers have been shown.

Nothing depends on this: if it fails, the next heartbeat has the same effect.
"""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import Context
from typing import Any

from temporalio import worker, workflow
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.service import RPCError

from batonpass.activities.attempts import Attempt
from batonpass.store import Store
from batonpass.store.envelope import draft_key
from batonpass.types.activities import TURN
from batonpass.types.base import explain
from batonpass.types.start import WORKFLOW

PAUSES = (0.03, 0.07, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2)
"""The seconds between looks at whether the server has recorded the cancellation yet."""
STORE_SECONDS = 1
STREAMED_TURN_SECONDS = 3
"""How long a turn that has shown text may take to end, before its worker is taken to be dead."""

logger = logging.getLogger("batonpass.store")


class Cancelling(worker.Interceptor):
    """One for each worker. It is `attached` while that worker runs."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._tasks: dict[tuple[str, int], asyncio.Task[None]] = {}
        cancelling = self

        class Inbound(worker.WorkflowInboundInterceptor):
            async def execute_workflow(self, input: worker.ExecuteWorkflowInput) -> Any:
                if workflow.info().workflow_type == WORKFLOW:
                    workflow.instance().execution.activities.on_cancel = cancelling._on_cancel
                return await super().execute_workflow(input)

        self._inbound = Inbound

    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        return self._inbound

    @contextmanager
    def attached(self, owner: worker.Worker) -> Iterator[None]:
        self.owner, self._loop = owner, asyncio.get_running_loop()
        try:
            yield
        finally:
            for task in self._tasks.values():
                task.cancel()

    def _on_cancel(self) -> None:
        """Called on the workflow's thread, before the server has heard of the cancellation."""
        if not workflow.unsafe.is_replaying():
            info = workflow.info()
            place = info.workflow_id, info.run_id, info.get_current_history_length()
            streamed = workflow.instance().execution.state.origin.stream
            self._loop.call_soon_threadsafe(self._start, *place, streamed, context=Context())

    def _start(self, workflow_id: str, run_id: str, history_length: int, streamed: bool) -> None:
        # One look covers all the activities that a workflow task cancels.
        if (key := (run_id, history_length)) not in self._tasks:
            ending = self._end_cancelled(workflow_id, run_id, streamed)
            self._tasks[key] = asyncio.create_task(ending)
            self._tasks[key].add_done_callback(lambda _: self._tasks.pop(key))

    async def _end_cancelled(self, workflow_id: str, run_id: str, streamed: bool) -> None:
        client = self.owner.client
        with suppress(RPCError):
            for each in await self._cancelled(workflow_id, run_id):
                if attempt := Attempt.running_here(run_id, each.activity_id, each.attempt):
                    attempt.beat_now()
                elif each.activity_type.name == TURN.name:
                    if streamed and await self._ask_to_stop(draft_key(run_id, each.activity_id)):
                        # If the turn ends meanwhile, as it should, the server refuses the report.
                        await asyncio.sleep(STREAMED_TURN_SECONDS)
                    await client.get_async_activity_handle(
                        workflow_id=workflow_id, run_id=run_id, activity_id=each.activity_id
                    ).report_cancellation()

    async def _ask_to_stop(self, turn: str) -> bool:
        """Returns whether the turn has shown text, and so is worth waiting for."""
        try:
            return await asyncio.wait_for(self._store._drafts.ask_to_stop(turn), STORE_SECONDS)
        except Exception as error:
            logger.warning("An interrupted reply cannot be kept. %s", explain(error))
            return False

    async def _cancelled(self, workflow_id: str, run_id: str) -> list[PendingActivityInfo]:
        handle = self.owner.client.get_workflow_handle(workflow_id, run_id=run_id)
        requested = PendingActivityState.PENDING_ACTIVITY_STATE_CANCEL_REQUESTED
        for pause in PAUSES:
            await asyncio.sleep(pause)
            pending = (await handle.describe()).raw_description.pending_activities
            if (found := [each for each in pending if each.state == requested]) or not pending:
                return found
        return []
