"""The options and the footer of a command that prints a page at a time."""

from collections.abc import Callable
from typing import Any

import click

from batonpass.cli.terminal import errors
from batonpass.client.search.finding import DEFAULT_LIMIT, MAX_LIMIT
from batonpass.types.listing import Page


def paging_options(command: Callable[..., None]) -> Callable[..., None]:
    limit = click.option(
        "--limit",
        type=click.IntRange(1, MAX_LIMIT),
        default=DEFAULT_LIMIT,
        show_default=True,
        help="How many runs a page covers.",
    )
    page = click.option("--page", metavar="TOKEN", help="Go on from an earlier page.")
    return limit(page(command))


def print_next_page(page: Page[Any]) -> None:
    if page.next_page:
        errors.print(f"For more, add: --page={page.next_page}", style="dim")
