import asyncio
import subprocess
import sys
import threading

import pytest

from batonpass.agents.invoke import invoke

STUCK = """
import asyncio, threading
from batonpass.agents.invoke import invoke

async def main():
    started = threading.Event()
    call = asyncio.create_task(invoke(lambda: started.set() or threading.Event().wait()))
    await asyncio.to_thread(started.wait)
    call.cancel()

asyncio.run(main())
"""


def test_a_stuck_function_does_not_keep_the_process_from_exiting():
    subprocess.run([sys.executable, "-c", STUCK], check=True, timeout=60)


async def test_sync_functions_never_queue_behind_each_other():
    together = threading.Barrier(50, timeout=60)
    for _ in range(2):  # The second time, on threads that are reused.
        places = await asyncio.gather(*(invoke(together.wait) for _ in range(50)))
        assert sorted(places) == list(range(50))


async def test_next_on_an_empty_iterator_is_an_error_and_no_hang():
    with pytest.raises(RuntimeError, match="StopIteration"):
        await invoke(next, iter([]))
