"""`batonpass resume`."""

from pathlib import Path
from typing import Any

import click

from batonpass.cli.options import budget_of, budget_options, force_option, model_option
from batonpass.cli.started import print_started
from batonpass.cli.terminal import asynchronous, json_option
from batonpass.client.client import Client
from batonpass.client.core.conversations import IfMovedOn


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--id", help="By default, the id that the run had.")
@force_option
@model_option
@budget_options
@json_option
@asynchronous
async def resume(
    file: Path,
    id: str | None,
    model: str | None,
    if_moved_on: IfMovedOn,
    as_json: bool,
    **limits: Any,
) -> None:
    """Continue a run from the FILE that `batonpass export` wrote."""
    budget = budget_of(limits)
    run = await (await Client.connect()).resume(
        file, id=id, model=model, budget=budget, if_moved_on=if_moved_on
    )
    await print_started(run, "Resumed", as_json)
