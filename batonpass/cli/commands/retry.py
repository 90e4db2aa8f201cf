"""`batonpass retry`."""

from collections import Counter
from datetime import datetime
from typing import Any

import click

from batonpass.cli.options import budget_of, budget_options, force_option, model_option, moment
from batonpass.cli.started import print_started
from batonpass.cli.terminal import asynchronous, console, errors, harmless, json_option, print_json
from batonpass.client import recovery
from batonpass.client.client import Client
from batonpass.client.core.conversations import IfMovedOn


@click.command()
@click.argument("run", required=False)
@click.option("--failed", is_flag=True, help="Retry every failed run, instead of RUN.")
@click.option("--since", callback=moment, metavar="WHEN", help="Failed since: 2h, 2026-12-01.")
@click.option("--agent", help="Only the failed runs that this agent had.")
@click.option("--label", help="Only the failed runs that were started with this label.")
@click.option("--cause", metavar="TEXT", help="Only the failed runs whose failure holds this text.")
@click.option("--dry-run", is_flag=True, help="List the failed runs and their causes.")
@force_option
@model_option
@budget_options
@json_option
@asynchronous
async def retry(
    run: str | None,
    failed: bool,
    since: datetime | None,
    agent: str | None,
    label: str | None,
    cause: str | None,
    dry_run: bool,
    if_moved_on: IfMovedOn,
    model: str | None,
    as_json: bool,
    **limits: Any,
) -> None:
    """Continue a failed, cancelled, terminated or incomplete run. Nothing finished is repeated."""
    budget = budget_of(limits)
    filters = {"agent": agent, "label": label, "cause": cause}
    if run is not None and not (failed or since or dry_run or any(filters.values())):
        stopped = (await Client.connect()).get(run)
        await stopped.retry(model=model, budget=budget, if_moved_on=if_moved_on)
        return await print_started(stopped, "Retried", as_json)
    if run is not None or not (failed and since):
        raise click.UsageError(
            "Give either RUN, or --failed with --since. "
            "--agent, --label, --cause and --dry-run go with --failed."
        )
    client = await Client.connect()
    runs = await recovery.failed_runs(client, since, **filters)
    rows: list[dict[str, str]] = []

    def report(each: recovery.FailedRun) -> None:
        row = {"outcome": each.outcome} | (
            {} if each.outcome == "retried" else {"cause": each.cause}
        )
        rows.append({"id": each.id, **row})
        line = f"[{len(rows)}/{len(runs)}] {each.id} {': '.join(row.values())}"
        (errors if as_json else console).print(harmless(line).replace("\n", " "))

    await recovery.retry_all(
        client,
        runs,
        model=model,
        budget=budget,
        if_moved_on=if_moved_on,
        dry_run=dry_run,
        report=report,
    )
    _summarise(rows, dry_run, as_json)


def _summarise(rows: list[dict[str, str]], dry_run: bool, as_json: bool) -> None:
    counts = Counter(row["outcome"] for row in rows)
    if as_json:
        print_json({"runs": rows})
    elif not rows:
        console.print("No run has failed since then.")
    else:
        verb, count = (
            ("Would retry", counts["failed"]) if dry_run else ("Retried", counts["retried"])
        )
        console.print(f"{verb} {count} of {len(rows)}.")
    if refused := counts["refused"]:
        raise click.ClickException(f"{refused} of {len(rows)} were refused, for the causes above.")
