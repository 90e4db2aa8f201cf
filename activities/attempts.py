"""One attempt at an activity: its heartbeat, and the notes that it leaves for the next attempt."""

import asyncio
import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import Context, copy_context
from datetime import timedelta
from typing import ClassVar

from temporalio import activity
from temporalio.client import AsyncActivityCancelledError
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from batonpass.store.outages import STORE_OUTAGE_SECONDS, Waiting, waiting_for_store
from batonpass.types.base import shorten

HEARTBEAT_AFTER = 0.5
"""The share of the heartbeat timeout between two heartbeats. A shorter call sends none."""
LATE_AFTER = 0.25
"""A heartbeat that is late by this share of the timeout is logged."""
OLD_AFTER = 0.5
"""An attempt that is older than this share of the timeout may have been given up. The rest of the
timeout allows for a difference between the clocks of the worker and the server."""
CONFIRM_SECONDS = 5
"""How long a worker waits to hear from Temporal that an attempt still counts."""
MAX_DECLINES = 40
"""The most times that a step with an unknown agent or tool is left to another worker."""
CLOSING_SECONDS = 15
"""An attempt stops waiting for the store this long before Temporal would time it out."""
WAITING_FOR = "waiting_for"
"""The note that says why an attempt is waiting for the store. `batonpass show` prints it."""

logger = logging.getLogger("batonpass")


class Attempt:
    """One attempt at an activity, with the counters (`notes`) that earlier attempts left for it.

    The notes travel in heartbeats, since nothing else reaches the next attempt.
    """

    _running: ClassVar[dict[tuple[str | None, str, int], "Attempt"]] = {}
    _lateness_logged_at: ClassVar[float] = -math.inf

    def __init__(self) -> None:
        info = activity.info()
        self.number = info.attempt
        self.notes: dict[str, int] = dict(
            info.heartbeat_details[0] if info.heartbeat_details else {}
        )
        self.notes.pop(WAITING_FOR, None)
        self.tool: str | None = None
        """The tool that this attempt calls, if any."""
        self.at_most_once = False
        self._waiting_for: str | None = None
        self._key = info.workflow_run_id, info.activity_id, info.attempt
        self._loop, self._context = asyncio.get_running_loop(), copy_context()
        self._timeout = (info.heartbeat_timeout or timedelta(minutes=1)).total_seconds()
        allowed = info.start_to_close_timeout or timedelta.max
        self._stop_waiting_at = time.monotonic() + allowed.total_seconds() - CLOSING_SECONDS

    @classmethod
    def running_here(cls, run_id: str, activity_id: str, number: int) -> "Attempt | None":
        """That attempt, if it is running in this process."""
        return cls._running.get((run_id, activity_id, number))

    @property
    def tries(self) -> int:
        """This attempt and the earlier ones, less those that could not begin their work."""
        excused = ("declined", "without_store", "waits")
        return self.number - sum(self.notes.get(name, 0) for name in excused)

    @property
    def may_have_started(self) -> bool:
        """Whether an earlier attempt may have done work. It may, unless it said that it had not."""
        return self.notes.get("idle_until", 0) != self.number - 1

    @property
    def did_nothing(self) -> bool:
        """Whether this attempt has said that neither it nor an earlier one did any work."""
        return self.notes.get("idle_until") == self.number

    @property
    def may_be_repeated(self) -> bool:
        """False once an at-most-once tool may have started."""
        return not self.at_most_once or self.did_nothing

    def note(self, **notes: int) -> None:
        """Add to the notes, and send them in a heartbeat."""
        self.notes |= notes
        waiting = {WAITING_FOR: self._waiting_for} if self._waiting_for else {}
        activity.heartbeat(self.notes | waiting)

    def beat_now(self) -> None:
        """Send a heartbeat out of turn. This may be called from outside the activity."""
        self._loop.call_soon_threadsafe(self.note, context=self._context)

    async def confirm(self) -> None:
        """Send a heartbeat and, unlike `activity.heartbeat`, raise if the server refuses it."""
        handle = activity.client().get_async_activity_handle(task_token=activity.info().task_token)
        await handle.heartbeat(self.notes, rpc_timeout=timedelta(seconds=CONFIRM_SECONDS))

    async def may_be_given_up(self) -> bool:
        """A frozen worker wakes with attempts that others have redone, so an old one must ask."""
        age = time.time() - activity.info().started_time.timestamp()
        if age > self._timeout * OLD_AFTER:
            try:
                with suppress(AsyncActivityCancelledError):
                    await self.confirm()
            except RPCError:
                return True
        return False

    def note_not_started(self) -> None:
        """Tell the next attempt that this one did nothing."""
        if not self.may_have_started:
            self.note(idle_until=self.number)

    def decline(self, cause: Exception, grace: float) -> None:
        """Leave the step to another worker. Returns once the grace period has been used up."""
        declined = self.notes.get("declined", 0)
        # Counted, not timed: a step may have been scheduled long before any worker saw it.
        declines = min(math.ceil(grace), MAX_DECLINES)
        if declined < declines:
            self.note(declined=declined + 1)
            self.note_not_started()
            raise retryable(str(cause), grace / declines, "NotOnThisWorker") from None

    def without_store(self, cause: str, delay: float | None = None) -> ApplicationError:
        """The failure of an attempt that could not use the store. It is not counted as a try."""
        self._waiting_for = cause
        if delay is None:
            delay = backoff(self.notes.get("without_store", 0) + 1)
        return retryable(cause, delay, "StoreUnavailable")

    @contextmanager
    def beating(self) -> Iterator[None]:
        """Heartbeat during the block, and have it wait whenever the store is away."""
        interval = self._timeout * HEARTBEAT_AFTER

        def beat(due: float) -> None:
            self._log_if_late(due)
            self.note()
            schedule()

        def schedule() -> None:
            due = time.monotonic() + interval
            self._timer = self._loop.call_later(interval, beat, due)

        def report(cause: str | None) -> None:
            if cause != self._waiting_for:
                self._waiting_for = cause
                self.beat_now()

        def must_stop() -> bool:
            return activity.is_cancelled() or time.monotonic() > self._stop_waiting_at

        schedule()
        self._running[self._key] = self
        try:
            with waiting_for_store(Waiting(STORE_OUTAGE_SECONDS, must_stop, report)):
                yield
        except BaseException:
            if self._waiting_for:
                self._waiting_for = None
                self.note(without_store=self.notes.get("without_store", 0) + 1)
            raise
        finally:
            self._running.pop(self._key, None)
            self._timer.cancel()

    def _log_if_late(self, due: float) -> None:
        now = time.monotonic()
        # Every attempt's heartbeat is late at once, and one line is enough.
        if now - due < self._timeout * LATE_AFTER or Attempt._lateness_logged_at > due:
            return
        Attempt._lateness_logged_at = now
        tools = sorted({each.tool for each in self._running.copy().values() if each.tool})
        # In an empty context, or the line would name a run that merely noticed it first.
        Context().run(
            logger.warning,
            "This worker could send no heartbeat for %.0f seconds. After %g, Temporal takes its "
            "calls for lost, and their outcome is unknown. The usual cause is a tool that holds "
            "the GIL or blocks the event loop: give it a process or a task queue of its own. "
            "Tools that were running: %s.",
            now - due + self._timeout * HEARTBEAT_AFTER,
            self._timeout,
            ", ".join(tools) or "none",
        )


def retryable(message: str, delay: float, type: str) -> ApplicationError:
    """A failure after which Temporal makes another attempt, `delay` seconds later."""
    delay = max(delay, 0.001)
    return ApplicationError(
        shorten(message, 4000), type=type, next_retry_delay=timedelta(seconds=delay)
    )


def non_retryable(message: str, type: str) -> ApplicationError:
    """A failure that goes straight to the workflow."""
    return ApplicationError(shorten(message, 4000), type=type, non_retryable=True)


def backoff(tries: int) -> float:
    """The seconds to wait after this many tries."""
    return min(0.5 * 2.0 ** (tries - 1), 60)
