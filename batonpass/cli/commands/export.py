"""`batonpass export`."""

from pathlib import Path
from urllib.parse import quote

import click

from batonpass.cli.terminal import asynchronous, console, errors, harmless, json_option, print_json
from batonpass.client import recovery
from batonpass.client.client import Client


@click.command()
@click.argument("run")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="By default, RUN.batonpass.json.",
)
@click.option("--park", is_flag=True, help="Stop a waiting run first, to resume it from the file.")
@json_option
@asynchronous
async def export(run: str, output: Path | None, park: bool, as_json: bool) -> None:
    """Write the checkpoints and histories of RUN's whole tree to one file.

    `batonpass resume` and `batonpass replay` read it.
    """
    # An id may hold a slash, and must not choose the folder.
    path = output or Path(f"{quote(run, safe='')[:200]}.batonpass.json")
    contents = await recovery.export(await Client.connect(), run, path, park=park)
    status, histories = contents.latest.status, len(contents.records)
    if as_json:
        print_json({"id": run, "file": str(path), "status": status, "histories": histories})
    else:
        console.print(
            harmless(f"{'Parked' if park else 'Wrote'} {run} {'in' if park else 'to'} {path}.")
        )
    if status == "running":
        errors.print("The file lacks what the run does next. To move a waiting run, add --park.")
