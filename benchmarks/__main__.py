"""The command: `python -m benchmarks`."""

import asyncio
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import httpx

from batonpass.worker.devserver.binary import temporal_binary
from benchmarks import (
    backtest,
    deltas,
    open_requests,
    pages,
    races,
    rate_limit,
    report,
    slow,
    solos,
    workers,
)
from benchmarks.contenders import CONTENDERS, OURS, Contender
from benchmarks.rig import Rig, running

RACES = {
    "slow": slow.many_runs,
    "single": races.one_run,
    "throughput": races.many_runs,
    "throughput-chat": races.many_runs_on_chat,
    "large": races.large_results,
    "fanout": races.fan_out,
}
SOLOS = {
    "streams": slow.streams,
    "deltas": deltas.to_viewers,
    "fairness": slow.fairness,
    "backlog": workers.backlog,
    "stopping": workers.stopping,
    "requests": open_requests.list_and_answer,
    "limit": rate_limit.against_a_limit,
    "help": solos.start_up,
    "answer": solos.answers,
    "length": solos.length,
    "waiting": solos.waiting,
    "pages": pages.inbox_and_viewers,
    "backtest": backtest.past_runs,
}
SCENARIOS = RACES | SOLOS
SCENARIO_SECONDS = 30 * 60


@click.command()
@click.argument("scenarios", nargs=-1, type=click.Choice(SCENARIOS))
@click.option(
    "--contender",
    "-c",
    "names",
    multiple=True,
    type=click.Choice(CONTENDERS),
    help="Measure only this one. May be repeated.",
)
@click.option(
    "--repeats",
    type=click.IntRange(1),
    help="Rounds of each scenario but `length`, `streams`, `fairness` and `limit`.",
)
@click.option(
    "--runs",
    type=click.IntRange(1),
    help="Runs in each scenario that has many at once.",
)
@click.option(
    "--thorough",
    is_flag=True,
    help="Add the rows and the rounds that are left out to save time.",
)
@click.option("--smoke", is_flag=True, help="Tiny sizes, to see that everything runs.")
@click.option(
    "--profile",
    "profiles",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Record batonpass's worker with py-spy, as collapsed stacks: a file for each heat.",
)
def main(scenarios: Sequence[str], names: Sequence[str], **options: Any) -> None:
    """Run the scenarios named, or all of them, and print the results as Markdown.

    The exit status is 1 if a scenario could not be finished. A missed target is only reported.
    """
    contenders = [each for name, each in CONTENDERS.items() if name in (names or CONTENDERS)]
    possible = SCENARIOS if OURS in contenders else RACES
    chosen = [name for name in possible if name in (scenarios or possible)]
    if not chosen:
        raise click.UsageError("Those scenarios measure batonpass alone. Add `-c batonpass`.")
    if not RACES.keys() & chosen:
        contenders = [OURS]
    try:
        failed = asyncio.run(_measure(chosen, contenders, options))
    except asyncio.CancelledError:
        raise click.Abort from None
    if failed:
        raise click.ClickException(f"These scenarios failed: {', '.join(failed)}.")


async def _measure(
    scenarios: list[str], contenders: list[Contender], options: dict[str, Any]
) -> list[str]:
    """Print each scenario as it ends, and return those that failed."""
    click.echo(report.setting(await temporal_binary(), contenders))
    click.echo("\nA repeated measurement is shown as: median (least to most).")
    for contender in contenders:
        contender.python()
    # These signals would end this process at once, and leave the workers and the model running.
    for number in (signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, asyncio.current_task().cancel)
    failed, first_began = [], time.monotonic()
    with (
        TemporaryDirectory() as scratch,
        running([sys.executable, "-m", "benchmarks.model"], stdout=subprocess.PIPE) as model,
    ):
        http = httpx.AsyncClient(trust_env=False, timeout=30)
        rig = Rig(model.stdout.readline().strip(), http, Path(scratch), contenders, **options)
        for name in scenarios:
            began = time.monotonic()
            try:
                section = await asyncio.wait_for(SCENARIOS[name](rig), SCENARIO_SECONDS)
                click.echo(f"\n{section.markdown(judged=not rig.smoke)}")
            except Exception:
                traceback.print_exc()
                failed.append(name)
            click.echo(f"({name} took {time.monotonic() - began:.0f} s)", err=True)
        await http.aclose()
    click.echo(f"\nThese took {(time.monotonic() - first_began) / 60:.0f} minutes in all.")
    return failed


if __name__ == "__main__":
    main()
