"""One attempt at an activity: its heartbeat, and what it leaves for the next attempt."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from temporalio import activity
from temporalio.exceptions import ApplicationError

from batonpass.types.base import shorten

HEARTBEAT_SECONDS = 1
MAX_DECLINES = 40


class Attempt:
    """Heartbeats carry its notes, since they are all that reaches the next attempt."""

    def __init__(self) -> None:
        info = activity.info()
        self.number = info.attempt
        self.notes: dict[str, int] = dict(
            info.heartbeat_details[0] if info.heartbeat_details else {}
        )

    @property
    def tries(self) -> int:
        """This attempt and the earlier ones, less those that were left to another worker."""
        return self.number - self.notes.get("declined", 0)

    @property
    def may_have_started(self) -> bool:
        """Unless the attempt before this one said that it had done nothing, it may have."""
        return self.notes.get("idle_until", 0) != self.number - 1

    def note(self, **notes: int) -> None:
        self.notes |= notes
        activity.heartbeat(self.notes)

    def decline(self, cause: Exception, grace: float) -> None:
        """Leave the step to another worker. Returns once the grace period has been used up."""
        declined = self.notes.get("declined", 0)
        # Counted, not timed: a step may have been scheduled long before any worker saw it.
        declines = min(math.ceil(grace), MAX_DECLINES)
        if declined < declines:
            self.note(declined=declined + 1)
            if not self.may_have_started:
                self.note(idle_until=self.number)
            raise retryable(str(cause), grace / declines, "NotOnThisWorker") from None

    @contextmanager
    def beating(self) -> Iterator[None]:
        loop = asyncio.get_running_loop()

        def beat() -> None:
            self.note()
            self._timer = loop.call_later(HEARTBEAT_SECONDS, beat)

        self._timer = loop.call_later(HEARTBEAT_SECONDS, beat)
        try:
            yield
        finally:
            self._timer.cancel()


def retryable(message: str, delay: float, type: str) -> ApplicationError:
    delay = max(delay, 0.001)
    return ApplicationError(
        shorten(message, 4000), type=type, next_retry_delay=timedelta(seconds=delay)
    )


def non_retryable(message: str, type: str) -> ApplicationError:
    return ApplicationError(shorten(message, 4000), type=type, non_retryable=True)


def backoff(tries: int) -> float:
    return min(0.5 * 2.0 ** (tries - 1), 60)
