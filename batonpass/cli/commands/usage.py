"""`batonpass usage`."""

from datetime import datetime

import click
from rich.cells import cell_len

from batonpass.cli.options import Choice, moment
from batonpass.cli.terminal import asynchronous, console, harmless_line, json_option, print_json
from batonpass.client.client import Client
from batonpass.types.errors import BatonpassError
from batonpass.types.usage import Usage, UsageKey, UsageReport, show_cost

HEADINGS = ["TURNS", "INPUT", "CACHE READ", "CACHE WRITE", "OUTPUT", "COST"]


@click.command("usage")
@click.option(
    "--by", type=Choice(UsageKey), multiple=True, help="By default, model. It can be repeated."
)
@click.option("--label", help="Only the runs that were started with this label.")
@click.option("--since", callback=moment, metavar="WHEN", help="Turns since: 7d, 2026-12-01.")
@click.option("--until", callback=moment, metavar="WHEN", help="Turns before this.")
@json_option
@asynchronous
async def usage(
    by: tuple[UsageKey, ...],
    label: str | None,
    since: datetime | None,
    until: datetime | None,
    as_json: bool,
) -> None:
    """Total the tokens and cost of the runs that Temporal retains. Days are in UTC."""
    keys: list[UsageKey] = list(dict.fromkeys(by)) or ["model"]
    report = await (await Client.connect()).usage(by=keys, label=label, since=since, until=until)
    if as_json:
        print_json(report)
    elif report.rows:
        _print_table(report, keys)
    elif not report.unreadable:
        console.print("No model calls.")
    for id, cause in list(report.unreadable.items())[:1]:
        raise BatonpassError(
            f"The totals lack the runs that cannot be read: {len(report.unreadable):,} in all. "
            f"One is {id}: {cause}"
        )


def _print_table(report: UsageReport, keys: list[UsageKey]) -> None:
    rows = [
        [*(key.upper() for key in keys), *HEADINGS],
        *([*(_cell(getattr(row, k)) for k in keys), *_counts(row.usage)] for row in report.rows),
        ["Total", *[""] * (len(keys) - 1), *_counts(report.total)],
    ]
    # Padded by hand, since a table would cut or fold a name or a number on a narrow terminal.
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = []
        for column, (cell, width) in enumerate(zip(row, widths, strict=True)):
            padding = " " * (width - cell_len(cell))
            is_count = len(keys) <= column < len(row) - 1
            cells.append(padding + cell if is_count else cell + padding)
        is_bold = row is rows[0] or row is rows[-1]
        console.print("  ".join(cells).rstrip(), style="bold" if is_bold else None)


def _cell(value: object) -> str:
    return "(none)" if value is None else harmless_line(str(value))


def _counts(usage: Usage) -> list[str]:
    cached = usage.cache_read_tokens, usage.cache_write_tokens
    counts = usage.turns, usage.input_tokens, *cached, usage.output_tokens
    return [*(f"{count:,}" for count in counts), show_cost(usage, "unknown")]
