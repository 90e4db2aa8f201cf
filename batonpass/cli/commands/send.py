"""`batonpass send`."""

import click

from batonpass.cli.inputs import read_text
from batonpass.cli.options import file_option
from batonpass.cli.stuck import warn_if_no_worker
from batonpass.cli.terminal import asynchronous, console, os_user
from batonpass.client.client import Client
from batonpass.types.files import File


@click.command()
@click.argument("run")
@click.argument("text")
@file_option
@click.option("--wake/--no-wake", default=True, help="Whether an idle agent takes a turn for it.")
@click.option("--withdraw", is_flag=True, help="Also reject the open requests at and under RUN.")
@click.option("--id", help="A second message with this id is dropped.")
@click.option("--by", default=os_user, help="Who sends it. By default, your user name.")
@asynchronous
async def send(
    run: str, text: str, files: list[File], wake: bool, withdraw: bool, id: str | None, by: str
) -> None:
    """Leave TEXT for RUN, or for a child, to read before its next turn. - is standard input."""
    message, agent = read_text(text), (await Client.connect()).get(run)
    receipt = await agent.send(message, files=files, wake=wake, withdraw=withdraw, id=id, by=by)
    console.print("Queued until a worker starts." if receipt.outcome == "queued" else "Sent.")
    if receipt.outcome == "queued":
        await warn_if_no_worker(agent)
