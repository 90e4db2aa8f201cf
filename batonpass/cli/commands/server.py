"""`batonpass server`."""

import asyncio
from contextlib import suppress
from pathlib import Path

import click

from batonpass.cli.terminal import asynchronous, console, stop_requested
from batonpass.client.client import Client
from batonpass.types.errors import BatonpassError
from batonpass.worker.attributes import register_attributes
from batonpass.worker.devserver.server import (
    DEFAULT_PORT,
    DEFAULT_UI_PORT,
    default_database,
    embedded_server,
    is_listening,
)

PORT = click.IntRange(1, 65_535)


@click.command()
@click.option("--port", type=PORT, default=DEFAULT_PORT, show_default=True)
@click.option("--ui-port", type=PORT, default=DEFAULT_UI_PORT, show_default=True)
@click.option(
    "--database",
    type=click.Path(dir_okay=False, path_type=Path),
    default=default_database,
    help="The file that keeps the runs. By default, one in your data folder.",
)
@asynchronous
async def server(port: int, ui_port: int, database: Path) -> None:
    """Run Temporal's dev server on loopback until SIGTERM or Ctrl-C. Runs survive a restart."""
    async with embedded_server(port=port, ui_port=ui_port, ui=True, database=database) as started:
        await register_attributes((await Client.connect(started.address)).temporal)
        stop = stop_requested()
        console.print(f"Server    {started.address}")
        console.print(f"UI        {started.ui_url}")
        console.print(f"Database  {database}")
        if port != DEFAULT_PORT:
            console.print(f"For other commands: export TEMPORAL_ADDRESS={started.address}")
        while not stop.is_set():
            if not is_listening(port):
                raise BatonpassError(
                    "Temporal's dev server has died. Its runs are safe: start it again."
                )
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await stop.wait()
