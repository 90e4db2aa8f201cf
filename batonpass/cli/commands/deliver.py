"""`batonpass deliver`."""

import click

from batonpass.cli.inputs import parse_json, read_text
from batonpass.cli.stuck import warn_if_no_worker
from batonpass.cli.terminal import asynchronous, console
from batonpass.client.client import Client


@click.command()
@click.argument("run")
@click.argument("name")
@click.argument("data")
@asynchronous
async def deliver(run: str, name: str, data: str) -> None:
    """Give RUN the result of its outside job NAME. DATA is JSON, or - for standard input."""
    try:
        result = parse_json(read_text(data))
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="DATA") from None
    waiting = (await Client.connect()).get(run)
    receipt = await waiting.deliver(name, result)
    console.print("Queued until a worker starts." if receipt.outcome == "queued" else "Delivered.")
    if receipt.outcome == "queued":
        await warn_if_no_worker(waiting)
