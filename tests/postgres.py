"""A pytest plugin: a throw-away PostgreSQL, and `store_url`, which runs a test on each database.

BATONPASS_TEST_POSTGRES names a server to use instead, as a URL whose user may create databases.
"""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest


@pytest.fixture(scope="session")
def postgres_server():
    """The URL of a running server."""
    if url := os.environ.get("BATONPASS_TEST_POSTGRES"):
        yield url
        return
    with running_server() as server:
        yield server.url


@pytest.fixture
def postgres_url(postgres_server):
    """The URL of an empty database."""
    name = f"batonpass_{uuid.uuid4().hex}"
    with psycopg.connect(postgres_server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        yield urlsplit(postgres_server)._replace(path=f"/{name}").geturl()
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgres"])
def store_url(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return f"sqlite:///{tmp_path / 'store.db'}"


@pytest.fixture
def own_postgres():
    """A server for one test, which may `stop()` and `start()` it. Its address is `.url`."""
    with running_server() as server:
        yield server


class Server:
    def __init__(self, programs, folder, user):
        self.programs, self.folder, self.user = programs, folder, user
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        self.is_running = False
        self._run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "-N")

    def start(self):
        settings = f"-h 127.0.0.1 -p {self.port} -c unix_socket_directories= -c fsync=off"
        self._run("pg_ctl", "start", "-l", "log", "-o", settings)
        self.is_running = True

    def stop(self):
        self._run("pg_ctl", "stop", "-m", "immediate")
        self.is_running = False

    def _run(self, program, *arguments):
        command = [self.programs / program, "-D", "data", *arguments]
        subprocess.run(
            command, cwd=self.folder, user=self.user, check=True, stdout=subprocess.DEVNULL
        )


def make_read_only(url, is_read_only):
    """As in a failover: the sessions that begin while it is read-only stay so for ever."""
    name = urlsplit(url).path[1:]
    options = "-c default_transaction_read_only=off"
    with psycopg.connect(url, autocommit=True, options=options) as admin:
        admin.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = {is_read_only}")
        if is_read_only:
            admin.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
                " WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )


@contextmanager
def running_server():
    # Debian keeps the server's programs off the PATH.
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if not initdb:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("PostgreSQL is not installed. Install it, or set BATONPASS_TEST_POSTGRES.")
    # PostgreSQL refuses to run as root, and another user cannot enter pytest's folders.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="batonpass-postgres-") as folder:
        if user:
            shutil.chown(folder, user)
        server = Server(Path(initdb).resolve().parent, folder, user)
        server.start()
        try:
            yield server
        finally:
            if server.is_running:
                server.stop()
