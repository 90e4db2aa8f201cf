"""The processes under test: Temporal, PostgreSQL and the workers, which reach both by proxy."""

import asyncio
import os
import signal
from contextlib import AsyncExitStack, asynccontextmanager, closing

from batonpass.worker.devserver.server import embedded_server
from tests.chaos.proxy import Proxy
from tests.postgres import running_server
from tests.processes import App, free_port
from tests.releases.code import ROOT, released

RUN_WORKERS = ("first", "second")
TOOL_WORKER = "bank"
"""It serves only the task queue of `refund_by_bank`."""
WORKERS = (*RUN_WORKERS, TOOL_WORKER)
TOOL_QUEUE = "bank"
HEARTBEAT_TIMEOUT_SECONDS = 10
"""As in 0.1.0, where it is fixed."""
TODAY = {"PYTHONPATH": str(ROOT)}


class Deployment:
    def __init__(self, folder, env):
        self.folder, self._port = folder, free_port()
        self._app = App(f"127.0.0.1:{self._port}", folder)
        self._app.env |= env | {
            "CHAOS_TOOL_QUEUE": TOOL_QUEUE,
            "BATONPASS_HEARTBEAT_TIMEOUT": str(HEARTBEAT_TIMEOUT_SECONDS),
        }
        self._server_stack = AsyncExitStack()
        # A worker that finds no Temporal at its start exits, so the two restart in turn.
        self._restarting = asyncio.Lock()
        self._code, self.processes, self.temporal_proxies = {}, {}, {}

    @asynccontextmanager
    async def running(self, release):
        """Start everything, with workers of an earlier release."""
        async with AsyncExitStack() as stack:
            self.postgres = stack.enter_context(running_server())
            self._app.env["BATONPASS_STORE"] = self.postgres.url
            self.store_proxy = await stack.enter_async_context(Proxy(self.postgres.port))
            for name in WORKERS:
                self.temporal_proxies[name] = await stack.enter_async_context(Proxy(self._port))
            self._code = dict.fromkeys(WORKERS, stack.enter_context(released(release)))
            await stack.enter_async_context(self._server_stack)
            await self._start_server()
            stack.enter_context(closing(self._app))
            await asyncio.gather(*map(self._start_worker, WORKERS))
            self.client = await self._app.client()
            stack.push_async_callback(self.client.store.close)
            yield self

    async def kill_and_restart(self, name):
        await self._app.kill(self.processes[name])
        async with self._restarting:
            await self._start_worker(name)

    async def upgrade(self, name):
        """Start a worker with today's code, and then ask the one that it replaces to stop."""
        old, self._code[name] = self.processes[name], TODAY
        await self._start_worker(name)
        await self._app.stop(old)

    async def kill_and_restart_server(self):
        async with self._restarting:
            os.kill(self._server.pid, signal.SIGKILL)
            await self._server_stack.aclose()
            await self._start_server()

    async def _start_server(self):
        server = embedded_server(port=self._port, database=self.folder / "temporal.db")
        self._server = await self._server_stack.enter_async_context(server)

    async def _start_worker(self, name):
        self.processes[name] = await self._app.start(
            *(["--task-queue", TOOL_QUEUE] if name == TOOL_WORKER else []),
            app="tests.chaos.app" if self._code[name] is TODAY else "tests.chaos.old_app",
            CHAOS_WORKER=name,
            TEMPORAL_ADDRESS=f"127.0.0.1:{self.temporal_proxies[name].port}",
            BATONPASS_STORE=f"postgresql://postgres@127.0.0.1:{self.store_proxy.port}/postgres",
            **self._code[name],
        )
