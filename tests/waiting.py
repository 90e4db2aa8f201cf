"""Waiting for a condition."""

import asyncio
import inspect


async def eventually(check, timeout=40):
    """What `check`, sync or async, returns once that is true."""
    async with asyncio.timeout(timeout):
        while True:
            value = check()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.03)


async def requests(run, count):
    """The run's open requests, once there are exactly this many."""

    async def check():
        pending = await run.pending()
        return [pending] if len(pending) == count else None

    return (await eventually(check))[0]
