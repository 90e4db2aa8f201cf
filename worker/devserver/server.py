"""The embedded server: Temporal's own dev server, as a child process on loopback."""

import asyncio
import json
import os
import socket
import sqlite3
import subprocess
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from platformdirs import user_data_path
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, UpdateNamespaceRequest
from temporalio.client import Client
from temporalio.service import RPCError

from batonpass.types.errors import ConfigError
from batonpass.worker.devserver.binary import temporal_binary
from batonpass.worker.devserver.tether import tethered

HOST = "127.0.0.1"
DEFAULT_PORT = 7233
DEFAULT_UI_PORT = 8233
RETENTION = timedelta(days=30)
# deploy/dynamic-config.yaml has the same settings, and says what each is for.
DYNAMIC_CONFIG = {
    "history.transferProcessorMaxPollRPS": 1000,
    "system.enableActivityEagerExecution": True,
    "matching.enableFairness": True,
    "matching.enableMigration": True,
    "matching.numTaskqueueReadPartitions": 1,
    "matching.numTaskqueueWritePartitions": 1,
}
START_SECONDS = 90
START_ATTEMPTS = 3


@dataclass(frozen=True)
class EmbeddedServer:
    """A server that is ready for clients."""

    address: str
    ui_url: str | None
    pid: int
    metrics_url: str | None = None


class DatabaseInUse(ConfigError):
    """Another server has the file."""


class _PortLost(ConfigError):
    """Another program took a port between our choosing it and the server's binding it."""


def default_database() -> Path:
    """Where the command line's server keeps its runs."""
    return user_data_path("batonpass") / "temporal.db"


@asynccontextmanager
async def embedded_server(
    *,
    port: int | None = None,
    ui_port: int | None = None,
    ui: bool = False,
    metrics: bool = False,
    database: Path | None = None,
) -> AsyncIterator[EmbeddedServer]:
    """Run a server for the length of the block.

    A port of None is any free one. Without a database file, runs are kept in memory. With
    `metrics`, the server's Prometheus metrics are at its `metrics_url`.
    """
    if database and set(database.name) & set("?#%"):
        raise ConfigError(f"Temporal cannot open {database}: choose a name without ?, # or %.")
    binary = await temporal_binary()
    with ExitStack() as stack:
        if database:
            stack.enter_context(_locked(database))
        for attempt in range(1, START_ATTEMPTS + 1):
            try:
                server = await _start(
                    stack,
                    binary,
                    _free_port(port),
                    _free_port(ui_port) if ui else None,
                    _free_port(None) if metrics else None,
                    database,
                )
                break
            except _PortLost:
                if attempt == START_ATTEMPTS:
                    raise
        yield server


async def _start(
    stack: ExitStack,
    binary: Path,
    port: int,
    ui_port: int | None,
    metrics_port: int | None,
    database: Path | None,
) -> EmbeddedServer:
    """Start a server that stops when `stack` closes, or leave nothing behind."""
    command = [str(binary), "server", "start-dev", f"--ip={HOST}", f"--port={port}"]
    command += [f"--dynamic-config-value={k}={json.dumps(v)}" for k, v in DYNAMIC_CONFIG.items()]
    command += ["--log-level=never", f"--ui-port={ui_port}" if ui_port else "--headless"]
    if metrics_port:
        command.append(f"--metrics-port={metrics_port}")
    if database:
        # It reads the path as a URL, so it starts in the folder and is told only the name.
        command.append(f"--db-filename=./{database.name}")
        # The default journal makes a wide run more than twice as slow.
        command.append("--sqlite-pragma=journal_mode=WAL")
    folder = database.parent if database else None

    with ExitStack() as undo:
        if database and not database.exists():
            # The server creates its tables only in a new file, so a half-made one is useless.
            undo.callback(database.unlink, missing_ok=True)
        running = undo.enter_context(ExitStack())
        errors = running.enter_context(TemporaryFile("w+", errors="replace"))
        # With more memory to use, the server spends less of its time collecting garbage.
        env = {"GOGC": "400", **os.environ}
        process = running.enter_context(tethered(command, errors, cwd=folder, env=env))
        await _until_ready(process, errors, port, ui_port)
        stack.push(running.pop_all())
        undo.pop_all()
    return EmbeddedServer(
        address=f"{HOST}:{port}",
        ui_url=f"http://{HOST}:{ui_port}" if ui_port else None,
        pid=process.pid,
        metrics_url=f"http://{HOST}:{metrics_port}/metrics" if metrics_port else None,
    )


async def _until_ready(
    process: subprocess.Popen[bytes], errors: IO[str], port: int, ui_port: int | None
) -> None:
    try:
        async with asyncio.timeout(START_SECONDS):
            while process.poll() is None:
                if all(is_listening(p) for p in (port, ui_port) if p) and await _prepare(port):
                    return
                await asyncio.sleep(0.02)
    except TimeoutError:
        raise ConfigError(
            f"Temporal's dev server was not ready after {START_SECONDS} s. "
            "Run `temporal server start-dev` to see what holds it up."
        ) from None
    errors.seek(0)
    output = errors.read().strip()
    failure = _PortLost if "address already in use" in output else ConfigError
    cause = output.partition("\n")[0].removeprefix("Error: ") or f"exit status {process.returncode}"
    raise failure(f"Temporal's dev server did not start: {cause}")


async def _prepare(port: int) -> bool:
    """Lengthen the dev server's one day of retention. False if it is not serving yet."""
    try:
        service = (await Client.connect(f"{HOST}:{port}")).workflow_service
        namespace = await service.describe_namespace(DescribeNamespaceRequest(namespace="default"))
        if namespace.config.workflow_execution_retention_ttl.ToTimedelta() < RETENTION:
            update = UpdateNamespaceRequest(namespace="default")
            update.config.workflow_execution_retention_ttl.FromTimedelta(RETENTION)
            await service.update_namespace(update)
    except (RPCError, RuntimeError):  # The SDK reports a failure to connect as RuntimeError.
        return False
    return True


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _free_port(wanted: int | None) -> int:
    try:
        with socket.create_server((HOST, wanted or 0)) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError) as error:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise ConfigError(
            f"Cannot listen on port {wanted}: {cause}. Stop what is using it, or choose another."
        ) from None


@contextmanager
def _locked(database: Path) -> Iterator[None]:
    """Two servers on one file would fight over its runs, and Temporal does not check."""
    with ExitStack() as stack:
        try:
            database.parent.mkdir(parents=True, exist_ok=True)
            # SQLite's lock works on every platform, and a crash releases it.
            lock = sqlite3.connect(f"{database.resolve()}.lock", timeout=0)
            stack.enter_context(closing(lock)).execute("BEGIN EXCLUSIVE")
        except (OSError, sqlite3.Error) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise DatabaseInUse(
                    f"Another server is using the database {database}. "
                    "Connect to that server, stop it, or choose another file."
                ) from None
            raise ConfigError(f"Cannot write the database {database}: {error}.") from None
        yield
