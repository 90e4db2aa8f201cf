"""Reads trickling replies a few deltas at a time, while a worker has many of them.

Waking a reader up costs more than parsing the one delta that has come. So a reader that has caught
up with its model pauses, and the deltas collect in the connection's buffer meanwhile.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator

MANY_STREAMS = 50
LEAST_PAUSE_SECONDS = 0.2
PAUSES_A_SECOND = 1000
"""The most for all streams together. With more streams, each pauses for longer."""
CAUGHT_UP_SECONDS = 0.002
"""A chunk that takes longer than this to come had not been received already."""
FAST_BYTES = 32 * 2**10
"""A reply that sends this much between two pauses does not trickle, and is not held back."""

_streams: set[object] = set()


async def in_batches(chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes]:
    """The same chunks, with a pause after catching up whenever many streams are open."""
    _streams.add(chunks)
    try:
        size, asked = 0, time.monotonic()
        async for chunk in chunks:
            has_caught_up = time.monotonic() - asked > CAUGHT_UP_SECONDS
            size += len(chunk)
            yield chunk
            if has_caught_up:
                if size < FAST_BYTES and len(_streams) > MANY_STREAMS:
                    await asyncio.sleep(max(LEAST_PAUSE_SECONDS, len(_streams) / PAUSES_A_SECOND))
                size = 0
            asked = time.monotonic()
    finally:
        _streams.discard(chunks)
