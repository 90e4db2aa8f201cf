import asyncio

import pytest

from batonpass.store.records import Claim
from batonpass.types.errors import Refused


@pytest.fixture
def conversations(store):
    return store.conversations


async def test_one_holder_at_a_time_until_it_releases_or_is_replaced(conversations):
    assert await conversations.claim("c", "a") == Claim("a", None, 0)
    assert (await conversations.claim("c", "a")).holder == "a"
    assert (await conversations.claim("c", "b")).holder == "a"
    assert (await conversations.claim("c", "b", replacing="z")).holder == "a"
    assert (await conversations.claim("c", "b", replacing="a")).holder == "b"
    await conversations.release("c", "a")
    assert (await conversations.claim("c", "d")).holder == "b"
    await conversations.release("c", "b")
    assert (await conversations.claim("c", "d")).holder == "d"


async def test_of_simultaneous_claims_one_wins(conversations):
    stale = None
    for round in "ab":
        claims = await asyncio.gather(
            *(conversations.claim("c", f"{round}{n}", replacing=stale) for n in range(16))
        )
        [stale] = {claim.holder for claim in claims}
        assert stale.startswith(round)


async def test_a_retried_writer_adds_its_entries_once_and_at_the_end(conversations):
    await conversations.append("c", "first", 0, [b"0", b"1"], "Triage")
    await conversations.append("c", "second", 0, [b"x"], "Sales")
    await conversations.append("c", "first", 1, [b"1", b"2"], "Billing")
    assert await conversations.claim("c", "h") == Claim("h", "Billing", 4)
    assert await conversations.read("c", 4) == [b"0", b"1", b"x", b"2"]
    assert await conversations.read("c", 2) == [b"0", b"1"]


async def test_a_late_repeat_does_not_undo_a_handoff(conversations):
    await conversations.append("c", "w", 0, [b"0"], "Triage")
    await conversations.append("c", "w", 1, [], "Billing")
    await conversations.append("c", "w", 0, [b"0"], "Triage")
    assert await conversations.claim("c", "h") == Claim("h", "Billing", 1)


async def test_simultaneous_appends_lose_and_repeat_nothing(conversations):
    writers = [str(n) for n in range(8)]
    await asyncio.gather(
        *(conversations.append("c", w, 0, [w.encode()] * 2, "A") for w in writers * 2)
    )
    entries = await conversations.read("c", 100)
    assert entries[::2] == entries[1::2]
    assert sorted(entries[::2]) == [w.encode() for w in writers]


async def test_any_text_is_an_id_of_its_own(conversations):
    ids = ["", "a", "A", "a ", "a\0", "a\0b", "\ud800", "'; --", "%", "🙂" * 1000]
    for number, id in enumerate(ids):
        await conversations.append(id, id, 0, [b"%d\0" % number], id)
    for number, id in enumerate(ids):
        assert await conversations.claim(id, id) == Claim(id, id, 1)
        assert (await conversations.claim(id, "other")).holder == id
        assert await conversations.read(id, 1) == [b"%d\0" % number]
    with pytest.raises(Refused, match="1,000 characters"):
        await conversations.claim("x" * 1001, "h")


async def test_deleting_one_conversation_starts_it_afresh(conversations):
    for id in "cd":
        await conversations.claim(id, "a")
        await conversations.append(id, "w", 0, [b"old"], "A")
    await conversations.delete("c")
    await conversations.release("c", "a")
    assert await conversations.claim("c", "b") == Claim("b", None, 0)
    assert await conversations.read("c", 1) == []
    assert await conversations.read("d", 1) == [b"old"]
