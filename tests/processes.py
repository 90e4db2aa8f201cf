"""A pytest plugin for tests with real processes. Each test has its own task queue and store.

`app` writes and serves an app:

    app.write(SOURCE)                    # app.py, in the test's folder
    worker = await app.start()           # `batonpass worker app.py`, once it is polling
    await app.kill(worker)               # SIGKILL; `app.stop` sends SIGTERM
    client = await app.client()
    app.env, app.folder, app.output(worker)

`cli` runs a command to its end, in the same folder and environment:

    done = await cli("show", run.id)     # .returncode, .stdout, .stderr
"""

import asyncio
import os
import socket
import subprocess
import sys
import uuid
from textwrap import dedent

import httpx
import pytest

from batonpass import Client
from tests.waiting import eventually

BATONPASS = [sys.executable, "-m", "batonpass.cli"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class App:
    def __init__(self, address, folder):
        self.folder = folder
        self.logs = {}
        self.env = os.environ | {
            "TEMPORAL_ADDRESS": address,
            "BATONPASS_TASK_QUEUE": f"test-{uuid.uuid4()}",
            "BATONPASS_STORE": f"sqlite:///{folder / 'store.db'}",
            "XDG_DATA_HOME": str(folder / "data"),
            "COLUMNS": "200",
        }

    def write(self, source, name="app.py"):
        (self.folder / name).write_text(dedent(source), encoding="utf-8")

    async def client(self):
        return await Client.connect(
            self.env["TEMPORAL_ADDRESS"],
            task_queue=self.env["BATONPASS_TASK_QUEUE"],
            store=self.env["BATONPASS_STORE"],
        )

    async def start(self, *options, app="app.py", **env):
        port, log = free_port(), self.folder / f"worker-{len(self.logs)}.log"
        with log.open("wb") as output:
            worker = subprocess.Popen(
                [*BATONPASS, "worker", app, "--ready-port", str(port), *options],
                cwd=self.folder,
                env=self.env | env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        self.logs[worker] = log

        async def is_ready():
            assert worker.poll() is None, self.output(worker)
            try:
                return (await http.get(f"http://127.0.0.1:{port}/ready")).is_success
            except httpx.TransportError:
                return False

        async with httpx.AsyncClient(trust_env=False, verify=False) as http:
            await eventually(is_ready, timeout=90)
        return worker

    def output(self, worker):
        return self.logs[worker].read_text(encoding="utf-8")

    async def kill(self, worker):
        worker.kill()
        await asyncio.to_thread(worker.wait)

    async def stop(self, worker):
        worker.terminate()
        return await asyncio.to_thread(worker.wait, 60)

    def close(self):
        for worker in self.logs:
            worker.kill()
            worker.wait()


@pytest.fixture
def app(temporal_address, tmp_path):
    app = App(temporal_address, tmp_path)
    yield app
    app.close()


@pytest.fixture
def cli(app):
    async def run(*arguments, input="", **env):
        return await asyncio.to_thread(
            subprocess.run,
            [*BATONPASS, *map(str, arguments)],
            cwd=app.folder,
            env=app.env | env,
            input=input,
            capture_output=True,
            encoding="utf-8",
            timeout=100,
        )

    return run
