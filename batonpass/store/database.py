"""Transactions, run on threads of their own so that no connection belongs to an event loop."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from batonpass.store.outages import wait_out

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from batonpass.store.backend import Backend

T = TypeVar("T")

CONNECTIONS = 8


class Database:
    def __init__(self, url: str | None) -> None:
        self._url = url
        self._lock = threading.Lock()
        self._pool: _Pool | None = None

    @property
    def name(self) -> str:
        """The database's file or address, without the password. It is known from the first use."""
        pool = self._pool
        return pool.backend.name if pool and pool.backend else "not yet opened"

    async def read(self, work: Callable[[Connection], T]) -> T:
        return await wait_out(partial(self._submit, work, write=False), lambda: self.name)

    async def write(self, work: Callable[[Connection], T]) -> T:
        return await wait_out(partial(self._submit, work, write=True), lambda: self.name)

    async def close(self) -> None:
        with self._lock:
            pool, self._pool = self._pool, None
        if pool:
            await asyncio.to_thread(pool.close)

    def _submit(self, work: Callable[[Connection], T], *, write: bool) -> asyncio.Future[T]:
        with self._lock:
            pool = self._pool = self._pool or _Pool(self._url)
            future = pool.threads.submit(pool.transact, work, write)
        return asyncio.wrap_future(future)


class _Pool:
    """The threads and connections from first use until `close`."""

    def __init__(self, url: str | None) -> None:
        # Not the loop's default threads, which slow tools can fill.
        self.threads = ThreadPoolExecutor(CONNECTIONS, thread_name_prefix="batonpass-store")
        self._url = url
        self._opening = threading.Lock()
        self.backend: Backend | None = None
        self._migrated = False

    def transact(self, work: Callable[[Connection], T], write: bool) -> T:
        from batonpass.store.backend import backend_for
        from batonpass.store.schema import migrate

        with self._opening:
            backend = self.backend = self.backend or backend_for(self._url, CONNECTIONS)
        if not self._migrated:
            migrate(backend)
            self._migrated = True
        with backend.transaction(write=write) as db:
            return work(db)

    def close(self) -> None:
        self.threads.shutdown()
        if self.backend:
            self.backend.engine.dispose()
