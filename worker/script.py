"""For scripts: a run that brings its own worker, and a server where none is set or running."""

import asyncio
import shlex
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from temporalio.service import RetryConfig

from batonpass.activities.telemetry.logs import label_records
from batonpass.agents.agent import Agent
from batonpass.client.client import Client
from batonpass.client.core import ids
from batonpass.client.core.connection import configured_address, connect
from batonpass.client.run import Run
from batonpass.types.result import Result
from batonpass.worker.devserver.local import local_server
from batonpass.worker.plugin import Plugin
from batonpass.worker.serving import serving
from batonpass.worker.telemetry import exporters

GRACE_SECONDS = 10
PLUGIN_OPTIONS = ("model", "model_override", "hooks", "resources", "store")
# Long enough for the server to pass from a script that has ended to this one.
PATIENT = RetryConfig(max_interval_millis=1_000, max_elapsed_time_millis=60_000, max_retries=100)


def own_queue(run_id: str) -> str:
    """No other app's worker takes the run's steps. With the same id, a script finds it again."""
    return f"batonpass-script-{run_id}"


@asynccontextmanager
async def own_worker(plugin: Plugin, task_queue: str) -> AsyncIterator[Client]:
    """A client whose task queue is served for the block."""
    plugin._check()
    label_records()
    async with AsyncExitStack() as stack:
        stack.enter_context(exporters.configured())
        address = configured_address() or (await stack.enter_async_context(local_server())).address
        temporal = await connect(address, plugin.store, retry_config=PATIENT)
        client = Client(temporal, task_queue, plugin.store)
        await stack.enter_async_context(serving(client, plugin, grace=GRACE_SECONDS))
        yield client


async def run_script(agent: Agent, input: str, **options: Any) -> Result[Any]:
    # A model object cannot travel in a run's input, but this worker is the run's own.
    plugin = Plugin([agent], **{n: options.pop(n) for n in PLUGIN_OPTIONS if n in options})
    id = ids.checked_or_new(options.pop("id", None))
    async with own_worker(plugin, own_queue(id)) as client:
        run = await client.start(agent, input, id=id, **options)
        announcing = asyncio.create_task(_announce(run))
        try:
            return await run.result()
        finally:
            announcing.cancel()


async def _announce(run: Run[Any]) -> None:
    """Or else a script that waits for a person would seem to hang."""
    seen: set[str] = set()
    while requests := await run.wait(besides=seen):
        seen.update(request.id for request in requests)
        command = shlex.join(["batonpass", "pending", run.id])
        print(f"The run waits for a person. See `{command}`.", file=sys.stderr)
