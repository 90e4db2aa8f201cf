"""`batonpass replay`."""

from pathlib import Path

import click

from batonpass.cli.render.lines import line
from batonpass.cli.terminal import asynchronous, console, harmless, json_option, print_json
from batonpass.client.client import Client
from batonpass.client.core import replayer
from batonpass.client.core.executions import tree
from batonpass.client.core.records import Record, fetch
from batonpass.client.events.reader import events_of
from batonpass.client.recovery import archive
from batonpass.store import Store
from batonpass.store.converter import data_converter
from batonpass.types.events import Ended, TurnStarted


@click.command()
@click.argument("source", metavar="RUN|FILE")
@json_option
@asynchronous
async def replay(source: str, as_json: bool) -> None:
    """Replay a tree's histories, printing each step. No model or tool is called.

    FILE is what `batonpass export` wrote, and needs no server. The command fails only if a history
    cannot be read, or does not fit this release.
    """
    records = await _records(source)
    await replayer.replay(records)
    events, run_id = events_of(records), records[0].run_id
    last = [event for event in events if event.run_id == run_id][-1]
    status, cause = (last.status, last.reason) if isinstance(last, Ended) else ("running", None)
    if as_json:
        summary = {"id": run_id, "status": status, "cause": cause, "histories": len(records)}
        return print_json(summary | {"events": events})
    # Every turn gets a line, silent or not, since `fork` takes its number.
    for event in events:
        if not isinstance(event, TurnStarted):
            console.print(line(event))
    console.print(f"\nReplayed {len(records)} {'histories' if records[1:] else 'history'}.")
    console.print(harmless(f"{run_id} ({status})" + (f": {cause}" if cause else "")), style="bold")


async def _records(source: str) -> list[Record]:
    if archive.is_file(source):
        return (await archive.read(Path(source), data_converter(Store()).payload_codec)).records
    client = await Client.connect()
    return await tree(client, await fetch(client, source))
