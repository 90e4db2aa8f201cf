"""Calling activities. The worker adds their heartbeat timeout and priority, and a turn's queue."""

import asyncio
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, FailureError

from batonpass.types.activities import Activity, In, Out
from batonpass.types.base import shorten
from batonpass.types.payloads import unpack
from batonpass.workflows.kernel.pacing import Pacer
from batonpass.workflows.kernel.waiting import Halted, wait

DEFAULT_RETRIES = RetryPolicy(maximum_interval=timedelta(seconds=30), maximum_attempts=20)


def cause_of(error: BaseException) -> str:
    """What went wrong, without the wrapper in which Temporal reports an activity's failure."""
    if isinstance(error, ActivityError) and error.cause:
        error = error.cause
    return shorten(error.message, 4000) if isinstance(error, FailureError) else str(error)


class Activities:
    def __init__(self, pacer: Pacer) -> None:
        self._pacer = pacer
        self.in_flight = 0
        self.received_bytes = 0
        self.on_cancel: Callable[[], None] = lambda: None
        """Set by the worker, which then hurries the cancelled activity along."""

    async def call(
        self, activity: Activity[In, Out], argument: In, summary: str, **options: Any
    ) -> Out:
        """Run an activity. The options are those of `execute`."""
        payload = await self._pacer.pack(argument)
        return await self.execute(activity, payload, summary, **options)

    async def execute(
        self,
        activity: Activity[In, Out],
        payload: RawValue,
        summary: str,
        *,
        abort: Callable[[], Any] | None = None,
        timeout: float = 300,
        retry_policy: RetryPolicy = DEFAULT_RETRIES,
        **options: Any,
    ) -> Out:
        """Run an activity for which the pacer has made room.

        Once `abort` is true the activity is cancelled, and `Halted` is raised unless it finishes.
        """
        handle = workflow.start_activity(
            activity.name,
            payload,
            result_type=RawValue,
            summary=summary,
            start_to_close_timeout=timedelta(seconds=timeout),
            retry_policy=retry_policy,
            **options,
        )
        self.in_flight += 1
        cancelled = False
        try:
            await wait(lambda: handle.done() or (abort and abort()))
            cancelled = not handle.done() and handle.cancel()
            if cancelled:
                self.on_cancel()
            raw: RawValue = await handle
        except (ActivityError, asyncio.CancelledError) as error:
            if abort and abort() and cancelled:
                raise Halted from error
            raise
        finally:
            self.in_flight -= 1
        self.received_bytes += len(raw.payload.data)
        return unpack(raw, activity.gives)
