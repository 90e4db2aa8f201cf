"""For scripts: a run that brings its own worker, and a server where none is set or running."""

import asyncio
import logging
import shlex
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from temporalio.exceptions import ApplicationError
from temporalio.service import RetryConfig

from batonpass.activities.telemetry.logs import label_records
from batonpass.agents.agent import Agent
from batonpass.client.client import Client
from batonpass.client.core import ids
from batonpass.client.core.connection import configured_address, connect
from batonpass.client.core.executions import is_working
from batonpass.client.core.requests import deliver_answer
from batonpass.client.run import Run
from batonpass.types.base import digest
from batonpass.types.errors import Refused
from batonpass.types.requests import Answer, Request
from batonpass.types.result import Result
from batonpass.types.suspended import Suspended
from batonpass.worker.devserver.local import local_server
from batonpass.worker.plugin import Plugin
from batonpass.worker.serving import serving
from batonpass.worker.telemetry import exporters

GRACE_SECONDS = 10
POLL_SECONDS = 0.2
PLUGIN_OPTIONS = ("model", "model_override", "rate_limits", "prices", "hooks", "resources", "store")
# Long enough for the server to pass from a script that has ended to this one.
PATIENT = RetryConfig(max_interval_millis=1_000, max_elapsed_time_millis=60_000, max_retries=100)


def own_queue(run_id: str) -> str:
    """A task queue for one run, so that no other app's worker takes its steps."""
    return f"batonpass-script-{run_id}"


@asynccontextmanager
async def own_worker(plugin: Plugin, task_queue: str) -> AsyncIterator[Client]:
    """A client, with a worker on its task queue until the block ends."""
    plugin._check()
    label_records()
    async with AsyncExitStack() as stack:
        stack.enter_context(exporters.configured())
        address = configured_address() or (await stack.enter_async_context(local_server())).address
        temporal = await connect(address, plugin.store, retry_config=PATIENT)
        client = Client(temporal, task_queue, plugin.store)
        await stack.enter_async_context(serving(client, plugin, grace=GRACE_SECONDS))
        yield client


async def run_script(
    agent: Agent, input: str | None, wait: bool, answers: Sequence[Answer], options: dict[str, Any]
) -> Result[Any] | Suspended:
    """What `Agent.run` does."""
    if (input is None or answers) and options.get("id") is None:
        raise Refused("Give the input for a new run, or the id of the run to go on with.")
    if not all(isinstance(answer, Answer) and answer.id for answer in answers):
        raise Refused("Each of the answers must be an Answer with its request's id.")
    # A model object cannot travel in a run's input, but this worker is the run's own.
    plugin = Plugin([agent], **{n: options.pop(n) for n in PLUGIN_OPTIONS if n in options})
    id = ids.checked_or_new(options.pop("id", None))
    async with _brief_failures(), own_worker(plugin, own_queue(id)) as client:
        if input is None:
            run = client.get(id, output_type=options.get("output_type") or agent.output_type)
        else:
            run = await client.start(agent, input, id=id, **options)
        if answers:
            await run.status()  # Once the worker replies, it can also say if an answer is refused.
        for answer in answers:
            # With the same key each time, a script that is run again is not refused.
            key = answer.key or digest(answer)
            await deliver_answer(client, id, answer.model_copy(update={"key": key}))
        if not wait and (requests := await _requests_at_rest(run)):
            return Suspended(run_id=id, requests=requests)
        announcing = asyncio.create_task(_announce(run))
        try:
            return await run.result()
        finally:
            announcing.cancel()


@asynccontextmanager
async def _brief_failures() -> AsyncIterator[None]:
    """Log a step's failed attempt as one line. The SDK would add a traceback of only our frames."""

    def shorten(record: logging.LogRecord) -> bool:
        if record.exc_info and isinstance(error := record.exc_info[1], ApplicationError):
            record.msg, record.args, record.exc_info = "A step failed: %s", (error.message,), None
        return True

    logger = logging.getLogger("temporalio.activity")
    logger.addFilter(shorten)
    try:
        yield
    finally:
        logger.removeFilter(shorten)


async def _requests_at_rest(run: Run[Any]) -> list[Request]:
    """The open requests, once no call is in flight that stopping the worker would cut off."""
    while await run.wait():
        if not await is_working(run.client, run.id) and (requests := await run.pending()):
            return requests
        await asyncio.sleep(POLL_SECONDS)
    return []


async def _announce(run: Run[Any]) -> None:
    """Say when the run waits for a person, or else the script would seem to hang."""
    seen: set[str] = set()
    while requests := await run.wait(besides=seen):
        seen.update(request.id for request in requests)
        command = shlex.join(["batonpass", "pending", run.id])
        print(f"The run waits for a person. See `{command}`.", file=sys.stderr)
