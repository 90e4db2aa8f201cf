"""`batonpass resume`."""

from pathlib import Path
from typing import Any

import click

from batonpass.cli.options import budget_of, budget_options, model_option
from batonpass.cli.started import print_started
from batonpass.cli.terminal import asynchronous, json_option
from batonpass.client.client import Client


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--id", help="By default, the id that the run had.")
@model_option
@budget_options
@json_option
@asynchronous
async def resume(
    file: Path, id: str | None, model: str | None, as_json: bool, **limits: Any
) -> None:
    """Continue a run from the FILE that `batonpass export` wrote."""
    budget = budget_of(limits)
    run = await (await Client.connect()).resume(file, id=id, model=model, budget=budget)
    await print_started(run, "Resumed", as_json)
