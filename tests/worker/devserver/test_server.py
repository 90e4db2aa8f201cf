import asyncio
import os
import signal
import socket
import sys
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from subprocess import PIPE

import httpx
import pytest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, WorkflowExecutionStatus

from batonpass.types.errors import ConfigError
from batonpass.worker.devserver.binary import temporal_binary
from batonpass.worker.devserver.server import embedded_server

# Like a worker, it has something left to do after a Ctrl-C.
OWNER = """
import asyncio, signal, sys
from temporalio.client import Client
from batonpass.worker.devserver.server import embedded_server

async def main():
    interrupted = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, interrupted.set)
    async with embedded_server() as server:
        print(server.address, server.pid, flush=True)
        await interrupted.wait()
        client = await Client.connect(server.address)
        await client.start_workflow("Any", id="last", task_queue="none")

asyncio.run(main())
"""


@asynccontextmanager
async def owner_process(**environment):
    """A program that holds a server, in a process group of its own as a shell would start it."""
    owner = await asyncio.create_subprocess_exec(
        *[sys.executable, "-c", OWNER],
        stdout=PIPE,
        stderr=PIPE,
        process_group=0,
        env=os.environ | environment,
    )
    try:
        yield owner
    finally:
        with suppress(ProcessLookupError):
            owner.kill()
        await owner.wait()


async def ready(owner):
    address, pid = (await owner.stdout.readline()).decode().split()
    return address, int(pid)


def port_of(address):
    return int(address.rpartition(":")[2])


def listening(address):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port_of(address))) == 0


async def until_closed(address):
    async with asyncio.timeout(30):
        while listening(address):
            await asyncio.sleep(0.01)


def put_on_path(script, folder, monkeypatch):
    program = folder / "temporal"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.defpath}")


async def test_it_serves_its_ui_keeps_runs_for_30_days_and_stops_with_the_block():
    async with embedded_server(ui=True) as server, httpx.AsyncClient(trust_env=False) as http:
        service = (await Client.connect(server.address)).workflow_service
        namespace = await service.describe_namespace(DescribeNamespaceRequest(namespace="default"))
        assert namespace.config.workflow_execution_retention_ttl.ToTimedelta() == timedelta(days=30)
        assert (await http.get(server.ui_url, timeout=30)).status_code == 200
    assert not listening(server.address)
    assert not listening(server.ui_url)


@pytest.mark.parametrize("killed", [False, True])
async def test_runs_survive_a_restart(tmp_path, killed):
    database = tmp_path / "why? #1 100%" / "my runs.db"
    async with embedded_server(database=database) as server:
        client = await Client.connect(server.address)
        await client.start_workflow("Any", id="kept", task_queue="none")
        if killed:
            os.kill(server.pid, signal.SIGKILL)
    assert database.exists()

    async with embedded_server(port=port_of(server.address), database=database):
        client = await Client.connect(server.address)
        run = await client.get_workflow_handle("kept").describe()
    assert run.status == WorkflowExecutionStatus.RUNNING


@pytest.mark.parametrize("option", ["port", "ui_port"])
async def test_a_taken_port_is_named(option):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(ConfigError, match=f"port {port}: Address already in use"):
            async with embedded_server(ui=True, **{option: port}):
                pass


async def test_a_database_serves_one_server_at_a_time(tmp_path):
    async with embedded_server(database=tmp_path / "runs.db"):
        with pytest.raises(ConfigError, match=r"Another server is using the database .*runs\.db"):
            async with embedded_server(database=tmp_path / "runs.db"):
                pass


async def test_a_file_name_that_temporal_would_misread_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="choose a name without"):
        async with embedded_server(database=tmp_path / "runs#2.db"):
            pass
    assert list(tmp_path.iterdir()) == []


async def test_a_file_that_is_no_database_is_reported_and_left_alone(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("Not a database.\n" * 100)
    with pytest.raises(ConfigError, match="not a database"):
        async with embedded_server(database=notes):
            pass
    assert notes.read_text() == "Not a database.\n" * 100


async def test_an_interrupted_first_start_leaves_no_half_made_database(tmp_path, monkeypatch):
    database = tmp_path / "runs.db"
    put_on_path(f"touch '{database}'; exec sleep 60", tmp_path, monkeypatch)
    starting = asyncio.create_task(embedded_server(database=database).__aenter__())
    while not database.exists():
        await asyncio.sleep(0.01)
    starting.cancel()
    await asyncio.wait([starting])
    assert not database.exists()


async def test_it_starts_again_after_losing_a_race_for_a_port(tmp_path, monkeypatch):
    script = f"""
        [ -e "$0.lost" ] && exec '{await temporal_binary()}' "$@"
        touch "$0.lost"; echo 'bind: address already in use' >&2; exit 1
    """
    put_on_path(script, tmp_path, monkeypatch)
    async with embedded_server() as server:
        assert listening(server.address)
    assert (tmp_path / "temporal.lost").exists()


async def test_ctrl_c_leaves_it_to_the_owner_to_stop_it_and_nothing_is_printed():
    await temporal_binary()  # A first install would print a line.
    async with owner_process() as owner:
        address, pid = await ready(owner)
        assert os.getpgid(pid) != owner.pid
        os.killpg(owner.pid, signal.SIGINT)
        assert await owner.communicate() == (b"", b"")
    assert owner.returncode == 0
    assert not listening(address)


async def test_it_does_not_outlive_a_killed_owner():
    async with owner_process() as owner:
        address, _ = await ready(owner)
        assert listening(address)
        owner.kill()
    await until_closed(address)


@pytest.mark.skipif("CI" not in os.environ, reason="downloads the server twice")
async def test_two_first_uses_at_once_both_install_it(tmp_path):
    new_user = {"PATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    async with owner_process(**new_user) as first, owner_process(**new_user) as second:
        for owner in (first, second):
            await ready(owner)
            owner.send_signal(signal.SIGINT)
            _, printed = await owner.communicate()
            assert owner.returncode == 0
            assert printed.startswith(b"Installing Temporal's dev server")
            assert printed.count(b"\n") == 1
    assert [file.name for file in (tmp_path / "batonpass").iterdir()] == ["temporal"]


async def test_a_failed_install_names_the_remedy_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("batonpass.worker.devserver.binary.user_cache_path", lambda _: tmp_path)
    monkeypatch.setattr("batonpass.worker.devserver.binary.PACKAGE", "not [a package")
    with pytest.raises(ConfigError, match=r"Could not install .*: \w.*on PATH"):
        await temporal_binary()
    assert list(tmp_path.iterdir()) == []
