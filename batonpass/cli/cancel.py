"""`batonpass cancel`."""

import shlex

import click

from batonpass.cli.terminal import asynchronous, console, errors, harmless
from batonpass.client.client import Client
from batonpass.client.lookup import describe
from batonpass.client.orders import is_open
from batonpass.types.errors import Refused


@click.command()
@click.argument("run")
@click.option("--reason", default="", help="It is recorded in Temporal.")
@asynchronous
async def cancel(run: str, reason: str) -> None:
    """Stop RUN and all of its children. Their results so far are kept, for a retry."""
    client = await Client.connect()
    described = await describe(client.get(run).handle)
    if not is_open(described):
        raise Refused(f"Run {run} has already ended.")
    await client.get(run).cancel(reason)
    console.print(harmless(f"Cancelling. See it stop with `batonpass show -f {shlex.quote(run)}`."))
    if not await client.has_worker(described.task_queue):
        errors.print("It stops once a worker is up. Start one with `batonpass worker APP`.")
