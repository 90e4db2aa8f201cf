"""The command that saves what a release writes: `python -m tests.releases.record VERSION`."""

import asyncio
import gzip
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from batonpass import Client
from batonpass.worker.attributes import register_attributes
from batonpass.worker.devserver.server import embedded_server
from tests.releases.code import RELEASES, released
from tests.releases.frozen import Frozen

KEYS = {"plain": "", "encrypted": "A" * 43 + "="}


def dump(postgres_url):
    """Statements that make the database again on any version of PostgreSQL, without `psql`."""
    command = ["pg_dump", "--inserts", "--no-owner", "--no-privileges", postgres_url]
    lines = subprocess.check_output(command).splitlines(keepends=True)
    return b"".join(line for line in lines if not line.startswith((b"\\", b"--", b"SET ")))


def fill(env, postgres_url):
    """The name and the contents of each file that a release writes with one database."""
    with TemporaryDirectory() as scratch:
        store = {"BATONPASS_STORE": postgres_url or f"sqlite:///{scratch}/store"}
        command = [sys.executable, "-m", "tests.releases.fill", scratch]
        subprocess.run(command, env=env | store, check=True)
        yield "store", dump(postgres_url) if postgres_url else Path(scratch, "store").read_bytes()
        yield "saved.json", Path(scratch, "saved.json").read_bytes()
        if not postgres_url:  # An export does not depend on the database.
            yield "export.json", Path(scratch, "export.json").read_bytes()


async def write(version, postgres_urls):
    frozen, folder = Frozen(), Path(__file__).parent / version
    frozen.require_new(folder / "public.json")
    async with embedded_server() as server:
        await register_attributes((await Client.connect(server.address)).temporal)
        with released(version) as old:
            env = os.environ | old | {"TEMPORAL_ADDRESS": server.address}
            command = [sys.executable, "-m", "tests.releases.public"]
            files = {"public.json": subprocess.check_output(command, env=env)}
            for (kind, keys), postgres_url in zip(KEYS.items(), postgres_urls, strict=True):
                for database, url in [("sqlite", None), ("postgres", postgres_url)]:
                    for name, data in fill(env | {"BATONPASS_ENCRYPTION_KEYS": keys}, url):
                        files[f"{database}-{kind}.{name}.gz"] = gzip.compress(data, mtime=0)
    for name, data in files.items():
        frozen.add(folder / name, data)


@click.command()
@click.argument("version", type=click.Choice(RELEASES))
@click.argument("postgres_urls", nargs=2)
def main(version, postgres_urls):
    """Save a release's public names, and the stores, checkpoints and exports that it writes.

    POSTGRES_URLS are two empty databases, for a plain store and an encrypted one.
    """
    asyncio.run(write(version, postgres_urls))


if __name__ == "__main__":
    main()
