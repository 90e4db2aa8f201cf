"""The command that records histories: `python -m tests.histories.record`."""

import asyncio
import gzip
import json
import os
import subprocess
import sys
from contextlib import nullcontext
from importlib.metadata import version as installed_version
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from batonpass import Client
from batonpass.client.recovery import archive
from batonpass.worker.attributes import register_attributes
from batonpass.worker.devserver.server import embedded_server
from tests.histories.play import STORIES
from tests.releases.code import RELEASES, ROOT, released
from tests.releases.frozen import Frozen

VERSION = installed_version("batonpass")
AS_EXPORTED = "failed"
"""The one that is not compressed, for the tests of the file's format."""


def without_stack_traces(export):
    """They name this machine's folders."""

    def compact(value):
        return json.dumps(value, separators=(",", ":")).encode()

    def drop(fields):
        return {name: value for name, value in fields.items() if name != "stackTrace"}

    document = json.loads(export, object_hook=drop)
    checksum = archive._sum if document["version"] > 1 else archive._sum_of_version_1
    document["sha256"] = checksum(document["content"])
    return compact(document) + b"\n"


async def record(names, env):
    """The contents of each story's file."""
    with TemporaryDirectory() as scratch:
        async with embedded_server() as server:
            await register_attributes((await Client.connect(server.address)).temporal)
            command = [sys.executable, "-m", "tests.histories.play", server.address, scratch]
            await asyncio.to_thread(
                subprocess.run, [*command, *names], cwd=ROOT, env=os.environ | env, check=True
            )
        for name in names:
            data = without_stack_traces(Path(scratch, f"{name}.json").read_bytes())
            yield name, data if name == AS_EXPORTED else gzip.compress(data, mtime=0)


async def write(version, names, frozen):
    folder, is_released = frozen.folder / "histories" / version, version in RELEASES
    paths = {n: folder / f"{n}.json{'' if n == AS_EXPORTED else '.gz'}" for n in names}
    if is_released:
        for path in paths.values():
            frozen.require_new(path)
    with released(version) if is_released else nullcontext({}) as env:
        async for name, data in record(names, env):
            if is_released:
                frozen.add(paths[name], data)
            else:
                folder.mkdir(exist_ok=True)
                paths[name].write_bytes(data)


@click.command()
@click.argument("stories", nargs=-1, type=click.Choice(STORIES))
@click.option("--release", type=click.Choice(RELEASES), help="Record with that release's code.")
def main(stories, release):
    """Record the stories named, or all of them, in the folder of the current version.

    A released version is recorded with its own code, and its folder only ever gains files.
    """
    asyncio.run(write(release or VERSION, stories or list(STORIES), Frozen()))


if __name__ == "__main__":
    main()
