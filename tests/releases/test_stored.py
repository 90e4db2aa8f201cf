"""Today's code opens the stores, checkpoints and exports that a release wrote, and goes on."""

import asyncio
import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest

from batonpass.store import Store, schema
from tests.releases.record import KEYS
from tests.releases.shop import MODEL, TRIAGE
from tests.releases.visit import REFUNDED


@pytest.fixture(params=KEYS)
def written(request, version, monkeypatch):
    """Reads one of the release's files. The environment has the keys that it was written with."""
    monkeypatch.setenv("BATONPASS_ENCRYPTION_KEYS", KEYS[request.param])

    def read(database, name):
        path = Path(__file__).parent / version / f"{database}-{request.param}.{name}.gz"
        return gzip.decompress(path.read_bytes())

    return read


async def approve_again(run, request_id):
    """The request keeps its id, so a link that was sent before the upgrade still works."""
    assert [request.id for request in await run.wait()] == [request_id]
    await run.approve(request_id)
    return (await run.result()).output


def restore_store(written, store_url):
    """Put the release's store at the URL, and say which kind of database that is."""
    database = "sqlite" if store_url.startswith("sqlite") else "postgres"
    if database == "sqlite":
        Path(store_url.removeprefix("sqlite:///")).write_bytes(written(database, "store"))
    else:
        with psycopg.connect(store_url) as db:
            db.execute(written(database, "store"))
    return database


OLD_CODE = """
import asyncio
from batonpass.store import Store

async def main():
    store = Store()
    await store.check()
    print((await store.blobs.get(await store.blobs.put(b"still works"))).decode())

asyncio.run(main())
"""


@pytest.mark.slow
async def test_new_tables_are_added_and_the_release_still_uses_the_store(written, store_url, old):
    restore_store(written, store_url)
    stores = [Store(store_url) for _ in range(3)]
    await asyncio.gather(*(store.check() for store in stores))
    for table in schema.metadata.sorted_tables:
        await stores[0]._database.read(lambda db, table=table: db.execute(table.select()).all())
    await asyncio.gather(*(store.close() for store in stores))

    env = os.environ | old | {"BATONPASS_STORE": store_url}
    command = [sys.executable, "-c", OLD_CODE]
    done = await asyncio.to_thread(subprocess.run, command, env=env, capture_output=True, text=True)
    assert done.stdout == "still works\n", done.stderr


async def test_a_checkpoint_a_conversation_and_a_memory_go_on(serve, written, store_url, run_id):
    saved = json.loads(written(restore_store(written, store_url), "saved.json"))
    # The checkpoint holds neither the conversation nor Billing's transcript. The store has them.
    checkpoint = saved["checkpoint"]
    logs = checkpoint["log"], checkpoint["tasks"][0]["checkpoint"]["log"]
    assert [log["sealed"][0].get("source", "blob") for log in logs] == ["conversation", "blob"]
    # The checkpoint gets a new id throughout, since the tests share a server.
    checkpoint = json.loads(json.dumps(checkpoint).replace(checkpoint["origin"]["root_id"], run_id))

    async with serve(TRIAGE, store=store_url) as client:
        input = {"agent": "Triage", "checkpoint": checkpoint}
        await client.temporal.start_workflow(
            "AgentRun", input, id=run_id, task_queue=client.task_queue
        )
        output = await approve_again(client.get(run_id), saved["checkpoint_request"])
        assert output == "Read 99000, refunded 5 for ada"

        run = await client.start("Triage", "Recall.", user="ada", conversation_id="chat")
        assert "Ada pays by Visa" in (await run.result()).output
    said = [message.text for message in MODEL.requests[-1].messages if message.role == "user"]
    assert said == ["Remember.", "Audit and refund.", "Recall."]


async def test_an_export_is_resumed(serve, written, tmp_path, run_id):
    (tmp_path / "export.json").write_bytes(written("sqlite", "export.json"))
    request_id = json.loads(written("sqlite", "saved.json"))["export_request"]
    async with serve(TRIAGE) as client:
        run = await client.resume(tmp_path / "export.json", id=run_id)
        assert await approve_again(run, request_id) == REFUNDED
