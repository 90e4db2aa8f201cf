import asyncio
import tempfile
import time
from pathlib import Path

import click

from tests.chaos.trial import OLD_RELEASE, Trial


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
    folder, started = Path(tempfile.mkdtemp(prefix="batonpass-chaos-")), time.monotonic()

    def report(line):
        click.echo(f"{time.monotonic() - started:>5.0f} s  {line}")

    report(f"The ledger and the workers' logs are in {folder}.")
    counts, broken = asyncio.run(Trial(folder, **options).carry_out(report))
    for name, count in sorted(counts.items()):
        click.echo(f"{count:>7}  {name}")
    click.echo(f"{len(broken):>7}  broken promises, in {time.monotonic() - started:.0f} s")
    if broken:
        raise click.ClickException("\n".join(dict.fromkeys(broken)))


main()
