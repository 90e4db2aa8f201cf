import asyncio
import shutil
import tempfile
import time
from pathlib import Path

import click
from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig

from tests.chaos.trial import OLD_RELEASE, Trial

MEMORY = Path("/dev/shm")


def new_folder():
    """In memory if there is room, since Temporal's dev server waits for the disk at each write."""
    has_room = MEMORY.is_dir() and shutil.disk_usage(MEMORY).free > 2 * 2**30
    return Path(tempfile.mkdtemp(prefix="batonpass-chaos-", dir=MEMORY if has_room else None))


@click.command()
@click.option("--runs", default=1000, show_default=True)
@click.option("--faults", default=200, type=click.IntRange(1), show_default=True)
@click.option("--seed", default=1, show_default=True)
@click.option(
    "--only",
    "kinds",
    multiple=True,
    type=click.Choice(Trial.kinds),
    default=Trial.kinds,
    help="Cause only this kind of fault. It can be repeated.",
)
@click.option(
    "--upgrade/--no-upgrade",
    default=True,
    help=f"With --no-upgrade, the workers of {OLD_RELEASE} meet every fault.",
)
@click.option(
    "--patience",
    default=Trial.patience,
    show_default=True,
    help="The seconds after which a run counts as stuck.",
)
def main(**options):
    # Or else each call that meets a fault fills the screen with warnings.
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=LoggingConfig("ERROR"))))
    folder, started = new_folder(), time.monotonic()

    def report(line):
        click.echo(f"{time.monotonic() - started:>5.0f} s  {line}")

    report(f"The ledger and the workers' logs are in {folder}, and are kept after a failure.")
    counts, broken = asyncio.run(Trial(folder, **options).carry_out(report))
    for name, count in sorted(counts.items()):
        click.echo(f"{count:>7}  {name}")
    click.echo(f"{len(broken):>7}  broken promises, in {time.monotonic() - started:.0f} s")
    if broken:
        raise click.ClickException("\n".join(dict.fromkeys(broken)))
    shutil.rmtree(folder)


main()
