"""Running a process that is only a worker. An application's own process is left as it is."""

import asyncio
import gc
import os
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from temporalio.runtime import Runtime

from batonpass.store.outages import STORE_OUTAGE_SECONDS, Waiting, waiting_for_store

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    import resource

    from uvloop import new_event_loop

NATIVE_THREADS = "TOKIO_WORKER_THREADS"
OPEN_FILES = 10_240
"""Each model call holds a socket, and a process may start with a limit as low as 256."""


def run_as_worker(main: Coroutine[Any, Any, None]) -> None:
    # What has been imported lives for ever, so no collection need look at it again.
    gc.freeze()
    # By default, the objects of hundreds of open calls are looked at again and again. Full
    # collections must not become rare, since only they free the runs that have left the cache.
    gc.set_threshold(50_000, 1, 1)
    _allow_open_files()
    if NATIVE_THREADS not in os.environ:
        # More of the SDK's native threads would only take turns at the interpreter's lock.
        os.environ[NATIVE_THREADS] = "1"
        Runtime.default()
        del os.environ[NATIVE_THREADS]  # Not for the programs that tools start.
    # So that a worker which starts while the store is away waits for it.
    with (
        waiting_for_store(Waiting(STORE_OUTAGE_SECONDS)),
        asyncio.Runner(loop_factory=new_event_loop) as runner,
    ):
        runner.run(main)


def _allow_open_files() -> None:
    if sys.platform != "win32":
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
        if 0 <= soft < wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
