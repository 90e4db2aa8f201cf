import asyncio
import tempfile
import time
from pathlib import Path

import click

from tests.chaos.storm import Storm


@click.command()
@click.option("--runs", default=200)
@click.option("--kills", default=50)
@click.option("--seed", default=1)
def main(runs, kills, seed):
    folder, started = Path(tempfile.mkdtemp(prefix="batonpass-chaos-")), time.monotonic()
    click.echo(f"The ledger and the workers' logs are in {folder}.")
    counts, faults = asyncio.run(Storm(folder, seed).blow(runs, kills))
    for name, count in sorted(counts.items()):
        click.echo(f"{count:>7}  {name}")
    click.echo(f"{len(faults):>7}  broken promises, in {time.monotonic() - started:.0f} s")
    if faults:
        raise click.ClickException("\n".join(faults))


main()
