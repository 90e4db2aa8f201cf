"""`python -m tests.histories.play ADDRESS FOLDER STORY...` runs stories and exports each run.

The recorder starts this with today's code or a release's, so it imports only what both have.
"""

import asyncio
import logging
import os
import sys
from pathlib import Path

import batonpass
from batonpass import Client, Plugin
from batonpass.worker.serving import serving
from tests.histories import limits, resumptions  # noqa: F401 (importing them adds their stories)
from tests.histories.stories import STORIES, stopped

if hasattr(batonpass, "Approvers"):  # Any release after 0.1.0.
    from tests.histories import approvers, files, money, waits  # noqa: F401

STORY_SECONDS = 180


async def play(address, folder, name):
    tell, options = STORIES[name]
    store = f"sqlite:///{folder / name}.db"
    # The default identity holds the host's name.
    client = await Client.connect(address, task_queue=name, store=store, identity="recorder")
    while callable(tell):
        async with serving(client, Plugin(store=store, **options)), asyncio.timeout(STORY_SECONDS):
            if not callable(tell := await tell(client, name)):
                await stopped(run := tell or client.get(name))
    await run.export(folder / f"{name}.json")
    await client.store.close()
    print(f"Recorded {name}", flush=True)


async def main(address, folder, *names):
    logging.disable(logging.ERROR)  # The stories' failures are meant.
    os.environ["BATONPASS_SIGNING_KEY"] = "only-for-recorded-histories-0123456789"
    for name in names:
        await play(address, Path(folder), name)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
