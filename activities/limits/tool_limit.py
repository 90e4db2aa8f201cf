"""A worker's calls to the tools that share one `RateLimit`."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from batonpass.activities.attempts import Attempt
from batonpass.activities.limits.limiter import MIN_WAIT, Limiter
from batonpass.activities.limits.waiting import LimitedCall
from batonpass.agents.rate_limit import RateLimit

MAX_WAITING_ON_WORKER = 16
"""Each holds one of the worker's activity slots, which other tools need too."""


class ToolLimit:
    def __init__(self, limit: RateLimit) -> None:
        self._limiter = Limiter(limit)
        self._waiting = 0
        self._first_in_line = asyncio.Lock()
        self._call_ended = asyncio.Event()

    async def check(self, tool: str, attempt: Attempt) -> None:
        """End the attempt if the call must wait. If not, enter `counted` before any `await`."""
        if self._waiting < MAX_WAITING_ON_WORKER:
            await self._wait_briefly()
        call = LimitedCall(self._limiter, attempt, tool)
        if obstacle := call.obstacle():
            attempt.note_not_started()
            raise call.wait(obstacle)
        call.leave_line()

    @contextmanager
    def counted(self) -> Iterator[None]:
        """Count the call that the block makes."""
        call = self._limiter.start()
        try:
            yield
        finally:
            self._limiter.end(call)
            self._call_ended.set()

    async def _wait_briefly(self) -> None:
        """Wait for a running call to end. A quick tool would sit idle between Temporal's timers."""
        self._waiting += 1
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(MIN_WAIT), self._first_in_line:
                    while self._limiter.is_full:
                        self._call_ended.clear()
                        await self._call_ended.wait()
        finally:
            self._waiting -= 1
