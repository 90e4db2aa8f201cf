"""`python -m tests.histories.record` records this release's histories, and leaves the others'."""

import asyncio
import gzip
import logging
import shutil
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from google.protobuf.message import Message

from batonpass import Client, Plugin
from batonpass.client.recovery import archive, export
from batonpass.worker.attributes import register_attributes
from batonpass.worker.devserver.server import embedded_server
from batonpass.worker.serving import serving
from tests.histories.stories import STORIES, stopped

FOLDER = Path(__file__).parent / version("batonpass")
AS_EXPORTED = "failed"
"""The one that is not compressed, for the tests of the file's format."""
STORY_SECONDS = 120


def drop_stack_traces(message):
    """They name this machine's folders."""
    for field, value in message.ListFields():
        if field.name == "stack_trace":
            message.ClearField(field.name)
        elif isinstance(value, Message):
            drop_stack_traces(value)


async def record(address, name, scratch):
    tell, options = STORIES[name]
    store, file = f"sqlite:///{scratch / 'store.db'}", scratch / f"{name}.json"
    # The default identity holds the host's name.
    client = await Client.connect(address, task_queue=name, store=store, identity="recorder")
    async with serving(client, Plugin(store=store, **options)), asyncio.timeout(STORY_SECONDS):
        await tell(client, name)
        await stopped(client.get(name))
    contents = await export(client, name, file)
    await client.store.close()
    for each in contents.records:
        for event in each.events:
            drop_stack_traces(event)
    await archive.write(contents, file, None)
    print(f"{name}: {contents.latest.status}, {len(contents.records)} histories")
    return file.read_bytes()


async def main():
    logging.disable(logging.ERROR)  # The stories' failures are meant.
    with TemporaryDirectory() as scratch:
        async with embedded_server() as server:
            await register_attributes((await Client.connect(server.address)).temporal)
            files = {name: await record(server.address, name, Path(scratch)) for name in STORIES}
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    (FOLDER / f"{AS_EXPORTED}.json").write_bytes(files.pop(AS_EXPORTED))
    for name, data in files.items():
        (FOLDER / f"{name}.json.gz").write_bytes(gzip.compress(data, mtime=0))


if __name__ == "__main__":
    asyncio.run(main())
