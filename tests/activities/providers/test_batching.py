import asyncio

from batonpass.activities.providers import batching


async def pauses(monkeypatch, streams, chunk=b"delta"):
    """How many pauses are taken in reading that many streams of three slow chunks each."""
    taken, sleep, everyone = [], asyncio.sleep, asyncio.Barrier(streams)

    async def trickle():
        for _ in range(3):
            await everyone.wait()
            await sleep(batching.CAUGHT_UP_SECONDS * 2)
            yield chunk
        await everyone.wait()

    async def read():
        return [each async for each in batching.in_batches(trickle())]

    async def pause(seconds):
        taken.append(seconds)

    with monkeypatch.context() as patched:
        patched.setattr(asyncio, "sleep", pause)
        assert await asyncio.gather(*(read() for _ in range(streams))) == [[chunk] * 3] * streams
    return len(taken)


async def test_streams_pause_only_while_there_are_many(monkeypatch):
    assert await pauses(monkeypatch, 60) == 180
    assert await pauses(monkeypatch, 50) == 0


async def test_a_fast_reply_is_not_held_back(monkeypatch):
    assert await pauses(monkeypatch, 60, bytes(batching.FAST_BYTES)) == 0
