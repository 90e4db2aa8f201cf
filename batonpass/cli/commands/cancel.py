"""`batonpass cancel`."""

import shlex

import click

from batonpass.cli.stuck import warn_if_no_worker
from batonpass.cli.terminal import asynchronous, console, harmless
from batonpass.client.client import Client
from batonpass.client.core.lookup import describe, is_open
from batonpass.types.errors import Refused


@click.command()
@click.argument("run")
@click.option("--reason", default="", help="It is recorded in Temporal.")
@asynchronous
async def cancel(run: str, reason: str) -> None:
    """Stop RUN and all of its children. Their results so far are kept, for a retry."""
    cancelled = (await Client.connect()).get(run)
    if not is_open(await describe(cancelled.handle)):
        raise Refused(f"Run {run} has already ended.")
    await cancelled.cancel(reason)
    console.print(harmless(f"Cancelling. See it stop with `batonpass show -f {shlex.quote(run)}`."))
    await warn_if_no_worker(cancelled)
