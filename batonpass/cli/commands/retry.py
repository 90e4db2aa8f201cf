"""`batonpass retry`."""

import asyncio
from datetime import datetime
from typing import Any

import click
from temporalio.client import WorkflowExecution
from temporalio.service import RPCError

from batonpass.cli.options import budget_of, budget_options, model_option, moment
from batonpass.cli.started import print_started
from batonpass.cli.terminal import asynchronous, console, errors, harmless, json_option, print_json
from batonpass.client import recovery
from batonpass.client.client import Client
from batonpass.types.budget import Budget
from batonpass.types.errors import BatonpassError

AT_ONCE = 4


@click.command()
@click.argument("run", required=False)
@click.option("--failed", is_flag=True, help="Retry every failed run, instead of RUN.")
@click.option("--since", callback=moment, metavar="WHEN", help="Failed since: 2h, 2026-12-01.")
@click.option("--agent", help="Only the failed runs that this agent had.")
@click.option("--dry-run", is_flag=True, help="List the failed runs and their causes.")
@model_option
@budget_options
@json_option
@asynchronous
async def retry(
    run: str | None,
    failed: bool,
    since: datetime | None,
    agent: str | None,
    dry_run: bool,
    model: str | None,
    as_json: bool,
    **limits: Any,
) -> None:
    """Continue a failed, cancelled, terminated or incomplete run. Nothing finished is repeated."""
    budget = budget_of(limits)
    if run is not None and not (failed or since or agent or dry_run):
        retried = await (await Client.connect()).get(run).retry(model=model, budget=budget)
        return await print_started(retried, "Retried", as_json)
    if run is not None or not (failed and since):
        raise click.UsageError(
            "Give either RUN, or --failed with --since. --agent and --dry-run go with --failed."
        )
    client = await Client.connect()
    runs = [each async for each in recovery.failed_since(client, since, agent)]
    await _retry_all(client, runs[::-1], model, budget, dry_run, as_json)


async def _retry_all(
    client: Client,
    runs: list[WorkflowExecution],
    model: str | None,
    budget: Budget,
    dry_run: bool,
    as_json: bool,
) -> None:
    rows: list[dict[str, str]] = []
    slots = asyncio.Semaphore(AT_ONCE)

    async def take_up(run: WorkflowExecution) -> None:
        try:
            async with slots:
                if dry_run:
                    row = {"outcome": "failed", "cause": await recovery.cause_of(client, run)}
                else:
                    await recovery.retry(
                        client, run.id, model=model, budget=budget, execution=run.run_id
                    )
                    row = {"outcome": "retried"}
        except (BatonpassError, RPCError) as error:
            row = {"outcome": "refused", "cause": str(error)}
        rows.append({"id": run.id, **row})
        line = f"[{len(rows)}/{len(runs)}] {run.id} {': '.join(row.values())}"
        (errors if as_json else console).print(harmless(line).replace("\n", " "))

    await asyncio.gather(*map(take_up, runs))
    refused = sum(row["outcome"] == "refused" for row in rows)
    if as_json:
        print_json({"runs": rows})
    elif not runs:
        console.print("No run has failed since then.")
    else:
        verb = "Would retry" if dry_run else "Retried"
        console.print(f"{verb} {len(runs) - refused} of {len(runs)}.")
    if refused:
        raise click.ClickException(f"{refused} of {len(runs)} were refused, for the causes above.")
