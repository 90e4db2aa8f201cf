"""Waiting for a store that is away: stopped, locked, full or read-only.

An operation is tried once, unless the code that calls it runs under `waiting_for_store`. That
is a context variable, so it also holds for the operations that Temporal's SDK starts.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

from batonpass.types.activities import STORE_OUTAGE_SECONDS as STORE_OUTAGE_SECONDS
from batonpass.types.errors import BatonpassError

T = TypeVar("T")

POLL_SECONDS = 1
SLOW_SECONDS = 3
"""An operation that takes this long counts as waiting, as it does behind a lock."""
ABANDON_SECONDS = 10
"""An operation that may be merely slow gets this long, even if its caller has to stop."""
LOG_SECONDS = 60

logger = logging.getLogger("batonpass.store")


class StoreUnavailable(BatonpassError):
    """The database is down, busy, full or read-only. Every operation is safe to repeat."""


class StoreRefused(StoreUnavailable):
    """The database answers, but does not know the user, the password or the database's name."""


@dataclass(frozen=True)
class Waiting:
    """How long to wait for the store, and whom to tell."""

    seconds: float
    must_stop: Callable[[], bool] = lambda: False
    report: Callable[[str | None], None] = lambda cause: None
    """Is called with the cause while an operation waits, and with None once it has succeeded."""


current_waiting: ContextVar[Waiting | None] = ContextVar("batonpass_waiting", default=None)


@contextmanager
def waiting_for_store(waiting: Waiting | None) -> Iterator[None]:
    """Holds for the block and for the tasks that it starts. With None, nothing is repeated."""
    token = current_waiting.set(waiting)
    try:
        yield
    finally:
        current_waiting.reset(token)


async def wait_out(start: Callable[[], asyncio.Future[T]], name: Callable[[], str]) -> T:
    """Start an operation on the store called `name()`, again and again while that is away."""
    waiting = current_waiting.get()
    if waiting is None:
        return await start()
    wait = _Wait(waiting)
    pause = 0.1
    while True:
        try:
            result = await wait.for_answer(start(), name)
        except StoreUnavailable as error:
            if waiting.must_stop() or time.monotonic() + pause > wait.began + waiting.seconds:
                raise
            wait.report(str(error))
        else:
            if wait.logged_at is not None:
                waiting.report(None)
            return result
        await asyncio.sleep(pause)
        pause = min(pause * 2, 2)


def no_answer(name: str) -> str:
    return f"The store ({name}) does not answer. It may be locked or overloaded."


class _Wait:
    """One operation's wait."""

    def __init__(self, waiting: Waiting) -> None:
        self.waiting = waiting
        self.began = time.monotonic()
        self.logged_at: float | None = None

    async def for_answer(self, operation: asyncio.Future[T], name: Callable[[], str]) -> T:
        started = time.monotonic()
        try:
            while not (await asyncio.wait([operation], timeout=POLL_SECONDS))[0]:
                seconds = time.monotonic() - started
                cause = no_answer(name())
                if seconds >= ABANDON_SECONDS and self.waiting.must_stop():
                    raise StoreUnavailable(cause)
                if seconds >= SLOW_SECONDS:
                    self.report(cause)
            return operation.result()
        finally:
            operation.cancel()

    def report(self, cause: str) -> None:
        self.waiting.report(cause)
        if self.logged_at is None or time.monotonic() - self.logged_at >= LOG_SECONDS:
            self.logged_at = time.monotonic()
            logger.warning("%s Trying again until it is back.", cause)
