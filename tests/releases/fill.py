"""`python -m tests.releases.fill FOLDER` fills a store, and saves a checkpoint and an export.

The recorder starts this with a release's code. The server, the store and the keys are those in the
environment.
"""

import asyncio
import json
import sys
import uuid
from contextlib import suppress
from pathlib import Path

from batonpass import Client, Plugin, RunFailed
from batonpass.worker.serving import serving
from tests.releases.shop import TRIAGE


async def cancelled_while_asking(client, input, **options):
    run = await client.start("Triage", input, user="ada", **options)
    [request] = await run.wait()
    await run.cancel()
    with suppress(RunFailed):
        await run.result()
    return run, request.id


async def main(folder):
    # The default identity holds the host's name.
    client = await Client.connect(task_queue=uuid.uuid4().hex, identity="recorder")
    async with serving(client, Plugin([TRIAGE])):
        first = await client.start("Triage", "Remember.", user="ada", conversation_id="chat")
        await first.result()

        run, id = await cancelled_while_asking(client, "Audit and refund.", conversation_id="chat")
        saved = {"checkpoint": await run.handle.query("checkpoint"), "checkpoint_request": id}

        run, saved["export_request"] = await cancelled_while_asking(client, "Refund.")
        await run.export(folder / "export.json")
    (folder / "saved.json").write_text(json.dumps(saved))
    await client.store.close()


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
