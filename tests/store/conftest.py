import base64
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from batonpass.store import Store


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    monkeypatch.delenv("BATONPASS_STORE", raising=False)
    monkeypatch.delenv("BATONPASS_ENCRYPTION_KEYS", raising=False)


@pytest.fixture
def new_key():
    return lambda: base64.b64encode(os.urandom(32)).decode()


@pytest.fixture
async def open_store():
    """Builds stores as `Store` does, and closes them after the test."""
    stores = []

    def build(*arguments):
        stores.append(Store(*arguments))
        return stores[-1]

    yield build
    for store in stores:
        await store.close()


@pytest.fixture
def store(open_store, store_url):
    return open_store(store_url)


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'store.db'}"


@pytest.fixture
def sql(store_url):
    """Runs a statement behind the store's back."""

    def run(statement):
        if store_url.startswith("sqlite"):
            db = sqlite3.connect(store_url.removeprefix("sqlite:///"), isolation_level=None)
        else:
            db = psycopg.connect(store_url, autocommit=True)
        with closing(db):
            cursor = db.execute(statement)
            return cursor.fetchall() if cursor.description else None

    return run


@pytest.fixture
def raw_contents(store_url, sql):
    """All that someone who stole the database would see."""

    def read():
        if store_url.startswith("sqlite"):
            path = Path(store_url.removeprefix("sqlite:///"))
            return b"".join(file.read_bytes() for file in path.parent.glob(f"{path.name}*"))
        tables = sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        values = [value for (name,) in tables for row in sql(f"TABLE {name}") for value in row]
        return b"".join(each if isinstance(each, bytes) else str(each).encode() for each in values)

    return read
