"""`batonpass worker`."""

from contextlib import AsyncExitStack

import click
from temporalio.worker import Worker

from batonpass.activities.telemetry import logs
from batonpass.cli.app import load
from batonpass.cli.terminal import errors, explained, harmless, stop_requested
from batonpass.client.client import Client
from batonpass.client.core.connection import connect
from batonpass.worker.plugin import Plugin
from batonpass.worker.process import run_as_worker
from batonpass.worker.ready import is_polling, readiness
from batonpass.worker.serving import CONNECTION, serving
from batonpass.worker.telemetry import exporters


@click.command()
@click.argument("app", callback=load)
@click.option("--task-queue", help="By default BATONPASS_TASK_QUEUE, else batonpass.")
@click.option(
    "--grace",
    type=click.FloatRange(0, 86_400),
    default=30,
    show_default=True,
    metavar="SECONDS",
    help="How long calls in flight get to finish, after SIGTERM or Ctrl-C.",
)
@click.option("--ready-port", type=click.IntRange(1, 65_535), help="Answer GET /ready here.")
@click.option("--ready-host", default="127.0.0.1", show_default=True, help="And on this address.")
def worker(
    app: Plugin, task_queue: str | None, grace: float, ready_port: int | None, ready_host: str
) -> None:
    """Serve every agent that APP, an app.py or a package.module, defines or can reach.

    A Plugin at the top level of APP gives the worker's options.
    """
    logs.to_stderr()
    with explained():
        run_as_worker(_serve(app, task_queue, grace, ready_port, ready_host))


async def _serve(
    app: Plugin, task_queue: str | None, grace: float, ready_port: int | None, ready_host: str
) -> None:
    agents = ", ".join(app._check().agents)
    polling: Worker | None = None

    async def is_ready() -> bool:
        return await is_polling(polling)

    async with AsyncExitStack() as stack:
        stack.enter_context(exporters.configured())
        if ready_port:
            await stack.enter_async_context(readiness(ready_host, ready_port, is_ready))
        client = Client(await connect(None, app.store, **CONNECTION), task_queue, app.store)
        stop = stop_requested()
        polling = await stack.enter_async_context(serving(client, app, grace=grace))
        address = client.temporal.service_client.config.target_host
        errors.print(harmless(f"Serving {agents} on task queue {client.task_queue} at {address}."))
        await stop.wait()
        polling = None
        errors.print(f"Stopping. Calls in flight get {grace:g} s; signal again to stop now.")
