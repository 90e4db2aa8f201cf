"""`batonpass list`."""

from typing import Any

import click
from rich.cells import cell_len, set_cell_size

from batonpass.cli.options import Choice, moment
from batonpass.cli.paging import paging_options, print_next_page
from batonpass.cli.terminal import asynchronous, console, harmless_line, json_option, print_json
from batonpass.client.client import Client
from batonpass.types.listing import RunInfo, RunState, RunStatus

HEADINGS = ["RUN", "AGENT", "STATE", "STARTED", "LABEL"]


@click.command("list")
@click.option("--agent", help="The agent that has the run now.")
@click.option("--state", type=Choice(RunState), help="What an open run is doing.")
@click.option("--status", type=Choice(RunStatus), help="Temporal's status.")
@click.option("--root", metavar="RUN", help="This run and all of its children.")
@click.option("--task", help="The children that have this task id.")
@click.option("--group", help="The group that the run was started in.")
@click.option("--label", help="The label that the run was started with.")
@click.option("--since", callback=moment, metavar="WHEN", help="Started since: 2h, 2026-12-01.")
@click.option("--children", is_flag=True, help="Include child runs.")
@paging_options
@json_option
@asynchronous
async def list_runs(as_json: bool, **filters: Any) -> None:
    """List runs, the open ones first."""
    runs = await (await Client.connect()).list(**filters)
    if as_json:
        return print_json({"runs": runs, "next_page": runs.next_page})
    if not runs:
        return console.print("No runs.")
    # Padded by hand, since a table would cut or fold an id that must be copied whole.
    rows = [HEADINGS, *map(_row, runs)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        line = "  ".join(map(set_cell_size, row, widths)).rstrip()
        console.print(line, style="bold" if row is HEADINGS else None)
    print_next_page(runs)


def _row(run: RunInfo) -> list[str]:
    started = f"{run.started_at.astimezone():%Y-%m-%d %H:%M}"
    cells = [run.id, run.agent or "", run.state or run.status, started, run.label or ""]
    return [harmless_line(cell) for cell in cells]
