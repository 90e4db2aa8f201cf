"""`batonpass backtest`."""

import asyncio
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import click
from platformdirs import user_data_path
from rich.progress import MofNCompleteColumn, Progress

from batonpass.backtest import Backtest, Report, RunReport, write_report
from batonpass.backtest.results import Verdict
from batonpass.cli.options import Choice, moment
from batonpass.cli.render.backtest import print_report
from batonpass.cli.render.lines import brief
from batonpass.cli.terminal import (
    asynchronous,
    errors,
    explained,
    harmless,
    json_option,
    print_json,
)
from batonpass.client.client import Client
from batonpass.client.core.connection import connect
from batonpass.client.search.finding import MAX_LIMIT
from batonpass.types.base import digest
from batonpass.types.errors import ConfigError, Refused
from batonpass.worker.app import load_app
from batonpass.worker.plugin import Plugin

DEFAULT_LIMIT = 50
UNFINISHED_STATUS = 3
COUNT = click.IntRange(1)


def _load(ctx: click.Context, option: click.Parameter, name: str) -> Backtest:
    """The app's `Backtest`, or a plain one, with the app's agents."""
    with explained():
        plugin = load_app(name)
        values = vars(sys.modules[Path(name).stem if name.endswith(".py") else name]).values()
        found = list({id(each): each for each in values if type(each) is Backtest}.values())
        if len(found) > 1:
            raise ConfigError(f"{name} defines {len(found)} Backtests, and only one can apply.")
    return replace(found[0], app=plugin) if found else Backtest(plugin)


@click.command()
@click.argument("runs", nargs=-1, metavar="[RUN|FILE]...")
@click.option(
    "--app", "setup", required=True, callback=_load, metavar="APP", help="Today's agents."
)
@click.option("--since", callback=moment, metavar="WHEN", help="Select the runs since: 7d.")
@click.option("--label", help="Select the runs with this label.")
@click.option("--agent", help="Select the runs that this agent had last.")
@click.option("--failed", is_flag=True, help="Select the runs that failed.")
@click.option("--limit", type=COUNT, metavar="N", help="Select at most this many. By default, 50.")
@click.option("--at", type=COUNT, metavar="TURN", help="Keep the turns before this one.")
@click.option("--model", type=str.strip, help='For every agent: PROVIDER:NAME, or "recorded".')
@click.option("--live", multiple=True, metavar="TOOL", help="A read-only tool that may run.")
@click.option("--repeat", type=COUNT, default=1, metavar="N", help="Trials of each run.")
@click.option("--concurrency", type=COUNT, default=16, metavar="N", help="Runs at once.")
@click.option("--max-cost", type=str.strip, metavar="DOLLARS", help="Stop after spending this.")
@click.option("--resume", is_flag=True, help="Go on from where this command was interrupted.")
@click.option(
    "--fail-on",
    type=Choice(Literal["changed", "diverged", "failed"]),
    default="diverged",
    help="Exit with 1 at this verdict or a worse one. By default, diverged.",
)
@click.option(
    "--report",
    "page",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    default="backtest.html",
    help="Where to write the report. By default, backtest.html.",
)
@json_option
@asynchronous
async def backtest(
    runs: tuple[str, ...],
    setup: Backtest,
    live: tuple[str, ...],
    resume: bool,
    fail_on: Verdict,
    page: Path,
    as_json: bool,
    **options: Any,
) -> None:
    """Try today's agents on past runs, or on exported files. No tool runs.

    Each call gets the result that the original recorded. A run ends as same, changed (another
    answer), diverged (another action) or failed.
    """
    selection = {name: options.pop(name) for name in ("since", "label", "agent", "failed", "limit")}
    if bool(runs) == any(value not in (None, False) for value in selection.values()):
        raise click.UsageError(
            "Either name runs or files, or select runs with --since, --label, --agent, --failed "
            "or --limit."
        )
    if not (page.parent.is_dir() and (page.exists() or os.access(page.parent, os.W_OK))):
        raise click.BadParameter(harmless(f"{page} cannot be written."), param_hint="--report")
    assert isinstance(setup.app, Plugin)
    sources = list(dict.fromkeys(runs)) or await _select(setup.app, **selection)
    # `since` is left out of the file's name, because an age such as 7d moves with the clock.
    progress_file = _progress_file(runs, selection | {"since": None})
    if not resume:
        progress_file.unlink(missing_ok=True)
    setup = replace(setup, live=[*setup.live, *live])
    try:
        with _progress(len(sources)) as advance:
            report = await setup.run(
                sources, progress_file=progress_file, on_run=advance, **options
            )
    except asyncio.CancelledError:
        errors.print("Interrupted. To go on, repeat the command with --resume.")
        raise
    _conclude(report, page, as_json, fail_on)


def _conclude(report: Report, page: Path, as_json: bool, fail_on: Verdict) -> None:
    print_json(report) if as_json else print_report(report)
    write_report(report, page)
    errors.print(harmless(f"The report is in {page}."))
    if report.unfinished:
        errors.print(
            f"--max-cost was reached, with {len(report.unfinished):,} left to try. "
            "To go on, repeat the command with --resume."
        )
    if not all(run.passes(fail_on) for run in report.runs):
        sys.exit(1)
    if report.unfinished:
        sys.exit(UNFINISHED_STATUS)


async def _select(app: Plugin, failed: bool, limit: int | None, **filters: Any) -> list[str]:
    client = Client(await connect(None, app.store), None, app.store)
    filters["status"], limit = "failed" if failed else None, limit or DEFAULT_LIMIT
    ids: dict[str, None] = {}
    page = None
    while len(ids) < limit:
        found = await client.list(limit=min(limit, MAX_LIMIT), page=page, **filters)
        ids |= dict.fromkeys(each.id for each in found)
        if not (page := found.next_page):
            break
    if not ids:
        raise Refused("No run fits this selection.")
    return list(ids)[:limit]


def _progress_file(*command: object) -> Path:
    folder = user_data_path("batonpass") / "backtests"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"{folder} cannot be made: {error.strerror}.") from None
    return folder / digest(ascii((Path.cwd(), *command)))


@contextmanager
def _progress(total: int) -> Iterator[Callable[[RunReport], None]]:
    """A bar on a terminal, and otherwise a line for each run."""
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("Backtesting", total=total)

        def advance(run: RunReport) -> None:
            bar.advance(task)
            if not errors.is_terminal:
                count = f"{bar.tasks[0].completed:.0f}/{total}"
                errors.print(f"{count} {run.verdict} {brief(run.id, 255)}")

        yield advance
