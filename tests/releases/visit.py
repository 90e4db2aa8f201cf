"""What any release's client must be able to do with any release's worker of the shop.

`python -m tests.releases.visit` does it with the server and task queue in the environment.
"""

import asyncio
import uuid

from batonpass import Client
from tests.waiting import eventually

REFUNDED = "Read 20, refunded 5 for ada"


async def start_list_answer_and_read(client):
    label = uuid.uuid4().hex
    run = await client.start("Triage", "Refund.", user="ada", label=label)
    [request] = await run.wait()
    assert (request.path, request.arguments) == (["Triage", "Billing"], {"amount": 5})
    assert (await run.status()).state == "suspended"
    assert await eventually(lambda: client.pending(label=label)) == [request]
    assert [info.id for info in await client.list(label=label)] == [run.id]

    assert (await run.approve(request.id, by="grace")).outcome == "accepted"
    result = await run.result()
    assert (result.status, result.output) == ("done", REFUNDED)
    assert [decision.by for decision in result.decisions] == ["grace"]
    assert [task.status for task in result.tasks] == ["done"]
    return run


async def main():
    print((await start_list_answer_and_read(await Client.connect())).id)


if __name__ == "__main__":
    asyncio.run(main())
