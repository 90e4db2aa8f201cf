import asyncio
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import traceback
from urllib.parse import urlsplit

import psycopg
import pytest

from batonpass.store import Keys, Store, StoreUnavailable
from batonpass.types.errors import ConfigError
from tests.postgres import make_read_only, running_server


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


def test_an_ordinary_run_loads_no_database_library_and_creates_no_file(sqlite_url, tmp_path):
    program = """
import asyncio, sys
from batonpass.store import Store
from batonpass.store.converter import data_converter
store = Store(sys.argv[1])
asyncio.run(data_converter(store).encode(["small"]))
asyncio.run(store.close())
print({"sqlalchemy", "psycopg", "cryptography"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program, sqlite_url]).strip() == b"set()"
    assert list(tmp_path.iterdir()) == []


async def test_the_default_is_a_private_file_in_the_data_folder(open_store, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    store = open_store()
    await store.check()
    [file] = tmp_path.rglob("batonpass/store.db")
    assert store.is_default
    assert file.stat().st_mode & 0o077 == 0


async def test_the_argument_beats_the_variable(open_store, sqlite_url, monkeypatch):
    monkeypatch.setenv("BATONPASS_STORE", "nonsense")
    await open_store(sqlite_url).check()
    assert not open_store().is_default
    with pytest.raises(ConfigError, match="URL must be"):
        await open_store().check()


async def test_postgres_urls_work_as_people_paste_them(open_store, postgres_url):
    key = await open_store(postgres_url).blobs.put(b"shared")
    rest = postgres_url.partition("://")[2]
    option = ("&" if "?" in rest else "?") + "sslmode=prefer"
    for url in [f"postgres://{rest}{option}\n", f"postgresql+asyncpg://{rest}"]:
        assert await open_store(url).blobs.get(key) == b"shared"


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("postgres://me:hunter2@127.0.0.1:{}/db", "cannot be used.*refused"),
        ("postgres://me@127.0.0.1:{}/db?password=hunter2", "cannot be used.*refused"),
        ("postgres://me:x@hunter2@127.0.0.1:{}/db", "%40"),
        ("postgres://me:hunter2/x@127.0.0.1:{}/db", "%2F"),
        ("postgres://me:hunter2%zz@127.0.0.1:{}/db", "%25"),
        ("postgres://me:hunter2@127.0.0.1:{}/db?colour=red", "parameter"),
        ("postgres://127.0.0.1:hunter2", "malformed"),
        ("mysql://me:hunter2@127.0.0.1:{}/db", "URL must be"),
        ("me:hunter2@127.0.0.1", "URL must be"),
        ("sqlite://", "URL must be"),
        ("sqlite:///:memory:", "URL must be"),
    ],
)
async def test_a_bad_url_is_explained_without_its_password(open_store, closed_port, url, complaint):
    with pytest.raises(ConfigError, match=complaint) as caught:
        await open_store(url.format(closed_port)).check()
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


async def test_a_file_that_cannot_be_the_store_is_left_alone(open_store, tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("my notes\n" * 100)
    with pytest.raises(ConfigError, match=r"notes\.txt.*not a database"):
        await open_store(f"sqlite:///{notes}").check()
    with pytest.raises(ConfigError, match="cannot be created"):
        await open_store(f"sqlite:///{notes}/store.db").check()
    assert notes.read_text() == "my notes\n" * 100


async def test_without_the_driver_the_extra_is_named(open_store, closed_port, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(ConfigError, match=r"batonpass\[postgres\]"):
        await open_store(f"postgres://127.0.0.1:{closed_port}/db").check()


def test_a_store_outlives_event_loops_and_closing(store_url):
    store = Store(store_url)
    key = asyncio.run(store.blobs.put(b"data"))
    for _ in range(2):
        assert asyncio.run(store.blobs.get(key)) == b"data"
        asyncio.run(store.close())


async def test_a_store_recovers_from_an_outage(open_store, postgres_server, postgres_url):
    store = open_store(postgres_url)
    key = await store.blobs.put(b"data")
    name = urlsplit(postgres_url).path[1:]
    with psycopg.connect(postgres_server, autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        admin.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s",
            [name],
        )
        with pytest.raises(StoreUnavailable):
            await store.blobs.get(key)
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    assert await store.blobs.get(key) == b"data"


@pytest.mark.slow
async def test_several_processes_create_and_share_one_store(store, store_url):
    program = """
import asyncio, sys
from batonpass.store import Store
async def main(url, name):
    store = Store(url)
    conversations = store.conversations
    print(flush=True), sys.stdin.read()
    for number in range(20):
        await conversations.append("c", name, number, [f"{name}{number}".encode()], name)
    await store.close()
asyncio.run(main(*sys.argv[1:]))
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [
        await asyncio.create_subprocess_exec(sys.executable, "-c", program, store_url, n, **pipes)
        for n in "abc"
    ]
    for process in processes:
        await process.stdout.readline()
    for process in processes:
        process.stdin.close()
    assert [await process.wait() for process in processes] == [0, 0, 0]
    entries = [entry.decode() for entry in await store.conversations.read("c", 100)]
    for name in "abc":
        assert [each for each in entries if each[0] == name] == [f"{name}{n}" for n in range(20)]


@pytest.mark.parametrize("written", ["{}\r", '"{}"', "'{}'\r", ' "{}" '])
async def test_settings_are_read_as_env_files_leave_them(
    open_store, store_url, new_key, monkeypatch, written
):
    old, new = new_key(), new_key()
    key = await open_store(store_url, Keys(old)).blobs.put(b"data")
    monkeypatch.setenv("BATONPASS_STORE", written.format(store_url))
    for keys in [written.format(f"{new},{old}"), f"{written.format(new)},{written.format(old)}"]:
        monkeypatch.setenv("BATONPASS_ENCRYPTION_KEYS", keys)
        assert await open_store().blobs.get(key) == b"data"
    for name in ["BATONPASS_STORE", "BATONPASS_ENCRYPTION_KEYS"]:
        monkeypatch.setenv(name, written.format(""))
    assert (open_store().is_default, open_store().keys) == (True, None)


async def test_an_old_sqlite_is_named(open_store, sqlite_url, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(ConfigError, match=r"needs SQLite 3\.35"):
        await open_store(sqlite_url).check()


async def test_of_several_hosts_the_one_that_can_be_written_is_used(open_store, own_postgres):
    make_read_only(own_postgres.url, True)
    with running_server() as primary:
        hosts = f"127.0.0.1:{own_postgres.port},127.0.0.1:{primary.port}"
        assert await open_store(f"postgresql://postgres@{hosts}/postgres").outage() is None


async def test_libpqs_variables_lose_a_carriage_return(open_store, postgres_url, monkeypatch):
    url = urlsplit(postgres_url)
    monkeypatch.setenv("PGDATABASE", f"{url.path[1:]}\r")
    assert await open_store(url._replace(path="").geturl()).outage() is None


FREEZES_BEFORE_ITS_COMMIT = """
import asyncio, signal, sys
import sqlalchemy as sa
from batonpass.store import Store, backend
from batonpass.store.outages import Waiting, waiting_for_store

async def main():
    store = Store(sys.argv[1])
    await store.memory.recall("A", None, "tea")
    backend._IDLE_WRITE_SECONDS = 1
    sa.event.listen(sa.Engine, "commit", lambda _: signal.raise_signal(signal.SIGSTOP), once=True)
    with waiting_for_store(Waiting(seconds=60)):
        print(await store.memory.remember("A", None, "Likes tea.", key="one"))
    await store.close()

asyncio.run(main())
"""


async def test_a_process_that_freezes_in_a_write_loses_its_locks_and_later_writes_again(
    open_store, postgres_url
):
    store, command = open_store(postgres_url), [sys.executable, "-c", FREEZES_BEFORE_ITS_COMMIT]
    with subprocess.Popen([*command, postgres_url], stdout=subprocess.PIPE, text=True) as frozen:
        try:
            _, status = await asyncio.to_thread(os.waitpid, frozen.pid, os.WUNTRACED)
            assert os.WIFSTOPPED(status)
            async with asyncio.timeout(40):
                id = await store.memory.remember("A", None, "Likes tea.", key="one")
        finally:
            frozen.send_signal(signal.SIGCONT)
        assert await asyncio.to_thread(frozen.stdout.read) == f"{id}\n"
    assert len(await store.memory.recall("A", None, "tea")) == 1
