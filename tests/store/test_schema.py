import asyncio
from pathlib import Path

import pytest

from batonpass.store import Keys, schema
from batonpass.store.records import Claim
from batonpass.types.errors import ConfigError

VERSION = "SELECT version FROM batonpass_schema"
LATEST = len(schema.UPGRADES) + 1


def add_column(db):
    db.exec_driver_sql("ALTER TABLE batonpass_blobs ADD COLUMN note text")


def fill_column(db):
    db.exec_driver_sql("UPDATE batonpass_blobs SET note = 'upgraded'")


async def test_a_database_written_by_version_1_is_still_read(open_store, store_url, sql):
    """The files are never rewritten: they pin the tables, ciphertexts, digests and terms."""
    folder = Path(__file__).parent / "version_1"
    kind = "sqlite" if store_url.startswith("sqlite") else "postgres"
    for statement in (folder / f"{kind}.sql").read_text().split(";\n")[:-1]:
        sql(statement)
    store = open_store(store_url, Keys("A" * 43 + "="))

    key = "sha256:3a6eb0790f39ac87c94f3856b2dd2c5d110e6811602261a9a923d3bb23adc8b7"
    assert await store.blobs.get(key) == b"data"
    await store.conversations.append("chat", "run", 0, [b"hello", b"again"], "Billing")
    assert await store.conversations.claim("chat", "other") == Claim("run", "Billing", 2)
    assert await store.conversations.read("chat", 2) == [b"hello", b"again"]
    await store.memory.remember("Billing", "ada", "Something new", "another key")
    for query in ["runs", "咖啡"]:
        [found] = await store.memory.recall("Billing", "ada", query)
        assert found.text == "Likes running 喝咖啡"
    assert sql(VERSION) == [(LATEST,)]


async def test_upgrades_run_in_order_and_once(store, open_store, store_url, sql, monkeypatch):
    key = await store.blobs.put(b"data")
    monkeypatch.setattr(schema, "UPGRADES", [*schema.UPGRADES, add_column, fill_column])
    await asyncio.gather(*(open_store(store_url).check() for _ in range(4)))
    assert sql(VERSION) == [(LATEST + 2,)]
    assert sql("SELECT key, note FROM batonpass_blobs") == [(key, "upgraded")]


async def test_a_failed_upgrade_changes_nothing(store, open_store, store_url, sql, monkeypatch):
    await store.check()
    columns = len(schema.blobs.columns)
    await store.blobs.put(b"data")
    monkeypatch.setattr(schema, "UPGRADES", [*schema.UPGRADES, add_column, add_column])
    with pytest.raises(ConfigError, match="note"):
        await open_store(store_url).check()
    assert sql(VERSION) == [(LATEST,)]
    assert len(sql("SELECT * FROM batonpass_blobs")[0]) == columns


async def test_a_schema_from_a_newer_release_is_refused(store, sql):
    await store.check()
    await store.close()
    sql("UPDATE batonpass_schema SET version = 99")
    with pytest.raises(ConfigError, match=r"version 99, from a newer release.*Upgrade batonpass"):
        await store.check()
    assert sql(VERSION) == [(99,)]
