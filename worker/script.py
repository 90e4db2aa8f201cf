"""For scripts: a run that brings its own worker, and a server where none is set or running."""

import asyncio
import sys
import uuid
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from batonpass.agents.agent import Agent
from batonpass.client.client import Client
from batonpass.client.connection import Unreachable, configured_address, connect
from batonpass.client.run import Run
from batonpass.types.result import Result
from batonpass.worker.plugin import Plugin
from batonpass.worker.server import DEFAULT_PORT, DEFAULT_UI_PORT, default_database, embedded_server
from batonpass.worker.serving import serving


async def connect_for(
    plugin: Plugin, address: str | None = None, *, task_queue: str | None = None
) -> Client:
    """A client that shares the plugin's store."""
    return Client(await connect(address, plugin.store), task_queue, plugin.store)


@asynccontextmanager
async def any_server(plugin: Plugin, task_queue: str | None) -> AsyncIterator[Client]:
    """A client of the server that is set or running, else of an embedded one for this block."""
    async with AsyncExitStack() as stack:
        try:
            client = await connect_for(plugin, task_queue=task_queue)
        except Unreachable:
            if configured_address():
                raise
            server = embedded_server(
                port=DEFAULT_PORT, ui_port=DEFAULT_UI_PORT, ui=True, database=default_database()
            )
            address = (await stack.enter_async_context(server)).address
            client = await connect_for(plugin, address, task_queue=task_queue)
        yield client


async def run_script(agent: Agent, input: str, **options: Any) -> Result[Any]:
    # A model object cannot travel in a run's input, but this worker is the run's own.
    plugin = Plugin(
        [agent],
        model=options.pop("model", None),
        model_override=options.pop("model_override", None),
    )
    plugin.check()
    # A queue of its own, so that no other app's worker takes its steps. With an id, the same
    # script finds it again and finishes the run.
    queue = f"batonpass-script-{options.get('id') or uuid.uuid4()}"
    async with any_server(plugin, queue) as client, serving(client, plugin):
        run = await client.start(agent, input, **options)
        announcing = asyncio.create_task(_announce(run))
        try:
            return await run.result()
        finally:
            announcing.cancel()


async def _announce(run: Run[Any]) -> None:
    seen: set[str] = set()
    while requests := await run.wait(besides=seen):
        for request in requests:
            seen.add(request.id)
            print(
                f"Run {run.id} waits for an answer. See: batonpass pending {run.id}",
                file=sys.stderr,
            )
