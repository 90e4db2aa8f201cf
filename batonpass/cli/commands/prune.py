"""`batonpass prune`."""

from datetime import UTC, datetime

import click
from rich.filesize import decimal

from batonpass.cli.options import moment
from batonpass.cli.terminal import asynchronous, console, harmless, json_option, print_json
from batonpass.client.client import Client


@click.command()
@click.option(
    "--older-than",
    "before",
    default="1d",
    show_default=True,
    callback=moment,
    metavar="AGE",
    help="Spare newer payloads, which may be on their way into a history.",
)
@click.option("--dry-run", is_flag=True, help="Only count them.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@json_option
@asynchronous
async def prune(before: datetime, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Delete the stored payloads that no run in this Temporal namespace needs."""
    older_than = datetime.now(UTC) - before
    client = await Client.connect()
    if not (dry_run or yes):
        # Against the wrong server, every payload would look unneeded.
        address = client.temporal.service_client.config.target_host
        place = harmless(f"namespace {client.temporal.namespace} at {address}")
        click.confirm(f"Delete the payloads that no run in {place} needs?", abort=True, err=True)
    pruned = await client.prune(older_than=older_than, dry_run=dry_run)
    if as_json:
        return print_json(pruned)
    console.print(
        f"{'Would delete' if dry_run else 'Deleted'} {pruned.count:,} of "
        f"{pruned.count + pruned.kept_count:,} payloads ({decimal(pruned.bytes)}), "
        f"leaving {decimal(pruned.kept_bytes)}."
    )
