"""`batonpass fork`."""

import click

from batonpass.cli.options import model_option
from batonpass.cli.started import print_started
from batonpass.cli.terminal import asynchronous, json_option
from batonpass.client.client import Client


@click.command()
@click.argument("run")
@click.option("--at", type=int, required=True, metavar="TURN", help="The turn to take afresh.")
@click.option("--id", help="The new run's id.")
@click.option("--message", help="A message that the model reads before that turn.")
@model_option
@json_option
@asynchronous
async def fork(
    run: str, at: int, id: str | None, message: str | None, model: str | None, as_json: bool
) -> None:
    """Start a new run that has the turns of RUN before TURN. Approvals are asked again."""
    original = (await Client.connect()).get(run)
    forked = await original.fork(at, id=id, model=model, message=message)
    await print_started(forked, "Started", as_json)
