"""`batonpass audit`."""

import csv
import io
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Unpack

import click
from pydantic_core import to_json

from batonpass.cli.options import moment
from batonpass.cli.render.audit import COLUMNS, line, row
from batonpass.cli.terminal import asynchronous, json_option
from batonpass.client.search.audit import AuditFilters, find_entries
from batonpass.client.search.finding import MAX_LIMIT
from batonpass.store import Store
from batonpass.types.audit import AuditEntry


@click.command()
@click.argument("run", required=False)
@click.option("--since", callback=moment, metavar="WHEN", help="From then on: 7d, 2026-12-01.")
@click.option("--until", callback=moment, metavar="WHEN", help="Before then.")
@click.option("--label", help="Only runs that were started with this label.")
@click.option("--tool", help="Only this tool or binding.")
@click.option("--person", metavar="ID", help="Only what this person answered or allowed.")
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@asynchronous
async def audit(as_json: bool, as_csv: bool, **filters: Unpack[AuditFilters]) -> None:
    """Print the audit trail of all runs, or of RUN, oldest first. It reads only the store."""
    if as_json and as_csv:
        raise click.UsageError("Choose one of --json and --csv.")
    write = _print_json if as_json else _print_csv if as_csv else _print_lines
    async with aclosing(_entries(filters)) as entries:
        await write(entries)


async def _entries(filters: AuditFilters) -> AsyncGenerator[AuditEntry, None]:
    """A page at a time, since a trail of years may not fit in memory."""
    store, page = Store(), None
    try:
        while True:
            found = await find_entries(store, filters, True, MAX_LIMIT, page)
            for entry in found:
                yield entry
            if not (page := found.next_page):
                return
    finally:
        await store.close()


async def _print_lines(entries: AsyncIterator[AuditEntry]) -> None:
    is_empty = True
    async for entry in entries:
        is_empty = False
        click.echo(line(entry))
    if is_empty:
        click.echo("No entries. Workers write them if the app has Plugin(audit=True).")


async def _print_json(entries: AsyncIterator[AuditEntry]) -> None:
    separator = b""
    click.echo(b'{"entries":[', nl=False)
    async for entry in entries:
        click.echo(separator + to_json(entry, ensure_ascii=True), nl=False)
        separator = b","
    click.echo(b"]}")


async def _print_csv(entries: AsyncIterator[AuditEntry]) -> None:
    _print_row(COLUMNS)
    async for entry in entries:
        _print_row(row(entry))


def _print_row(cells: list[str]) -> None:
    """As bytes, so that the file is UTF-8 in any locale."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerow(cells)
    click.echo(text.getvalue().encode(), nl=False)
