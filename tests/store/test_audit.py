"""Writing and searching the audit trail, on both databases."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from batonpass import ConfigError, Refused
from batonpass.client.search.audit import find_entries
from batonpass.store import Keys
from batonpass.types import AuditEntry

START = datetime(2030, 1, 1, tzinfo=UTC)


def entry(number, **fields):
    """Three in a row have the same time."""
    at = START + timedelta(microseconds=number // 3)
    return AuditEntry(**{"id": str(number), "at": at, "type": "vote", "root_id": "run"} | fields)


async def find(store, oldest_first=True, limit=2, **filters):
    found, page = [], None
    while True:
        entries = await find_entries(store, filters, oldest_first, limit, page)
        found += [int(each.id) for each in entries]
        if not (page := entries.next_page):
            return found


async def test_writers_that_race_add_each_entry_once_and_pages_lose_none(store):
    entries = [entry(number) for number in range(8)]
    await asyncio.gather(*(store.audit.add(entries) for _ in range(4)))
    assert await find(store) == list(range(8))
    assert await find(store, oldest_first=False, limit=4) == list(range(8))[::-1]


async def test_filters_combine_and_match_exactly(store):
    odd = "a'\x00%é"
    await store.audit.add(
        [
            entry(0, label="acme", tool="pay", people=["ana", "bo", "bo"]),
            entry(3, label=odd, tool="pay", people=["bo"], root_id="other"),
            entry(6, label="acme", tool="ana"),
        ]
    )
    middle = START + timedelta(microseconds=1)
    assert await find(store, person="ana") == [0]
    assert await find(store, person="bo", tool="pay", label=None) == [0, 3]
    assert await find(store, label=odd) == await find(store, run="other") == [3]
    assert await find(store, label="ACME") == await find(store, label="") == []
    assert await find(store, since=middle) == [3, 6]
    assert await find(store, until=middle.astimezone().replace(tzinfo=None), label="acme") == [0]


async def test_a_bad_search_names_its_mistake(open_store, sqlite_url):
    store = open_store(sqlite_url)
    for filters, limit, page, cause in [
        ({"since": "yesterday"}, 1, None, "since must be a datetime"),
        ({"person": 7}, 1, None, "person must be a str"),
        ({}, 0, None, "limit must be between"),
        ({}, 1, "9" * 30 + ".1", "page must be the next_page"),
    ]:
        with pytest.raises(Refused, match=cause):
            await find_entries(store, filters, False, limit, page)
    with pytest.raises(TypeError, match="'lable'"):
        await find(store, lable="acme")


async def test_it_is_encrypted_and_found_through_a_rotation(
    open_store, store_url, new_key, raw_contents
):
    old, new = new_key(), new_key()
    secret = {"people": ["secret-person"], "label": "secret-label", "text": "secret-text"}
    await open_store(store_url, Keys(old)).audit.add([entry(0, **secret)])
    rotating, rotated = open_store(store_url, Keys(new, old)), open_store(store_url, Keys(new))
    await rotating.audit.add([entry(0, **secret), entry(1, **secret)])
    assert b"secret-" not in raw_contents()
    for lacking in (open_store(store_url), rotated):
        with pytest.raises(ConfigError, match="Add that key"):
            await find(lacking, person="secret-person")
    await open_store(store_url).audit.add([entry(2, **secret)])
    assert await find(rotating, person="secret-person") == [0, 1, 2]
    assert await rotating.reencrypt() == 2
    assert await find(rotated, person="secret-person") == [0, 1, 2]
