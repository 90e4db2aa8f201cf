"""A run's files outlive a failure, a fork, an export, a prune and a change of keys."""

import base64
from datetime import timedelta

from batonpass import Agent, Plugin
from batonpass.store import Keys, Store
from batonpass.store.files import load_file, store_files
from batonpass.testing import ScriptedModel, call
from batonpass.worker.serving import serving
from tests.client.recovery.world import World, ended, expire
from tests.files.samples import blobs_of, last_shown, pdf, png
from tests.waiting import eventually

RECEIPT = pdf()
OLD, NEW = (base64.b64encode(bytes([number]) * 32).decode() for number in (1, 2))


def failing_at_turn_two():
    world = World({"A": [call("do", what="it"), "Done."]})
    world.down = {("A", 2)}
    return world


async def test_a_retry_and_a_fork_see_the_file(serve):
    world = failing_at_turn_two()
    async with serve(world.agent("A"), model=world) as client:
        run = await client.start("A", "Look.", files=[RECEIPT])
        await ended(run)
        world.down = set()
        await (await run.retry()).result()
        assert last_shown(world) == [RECEIPT.data]
        world.requests.clear()
        await (await run.fork(2)).result()
        assert last_shown(world) == [RECEIPT.data]
        assert len(await blobs_of(client.store)) == 1


async def test_an_export_carries_the_file_to_another_store(serve, elsewhere, tmp_path):
    world = failing_at_turn_two()
    agent = world.agent("A")
    async with serve(agent, model=world) as client:
        run = await client.start("A", "Look.", files=[RECEIPT])
        await ended(run)
        await run.export(tmp_path / "run.json")
    world.down = set()
    other, store = await elsewhere()
    async with serving(other, Plugin([agent], model_override=world, store=store)):
        result = await (await other.resume(tmp_path / "run.json")).result()
    assert last_shown(world) == [RECEIPT.data] == [result.artifact("receipt.pdf").value]


async def test_a_prune_keeps_the_files_of_runs_and_of_conversations(elsewhere):
    client, store = await elsewhere()
    model = ScriptedModel({"A": lambda request: "Seen."})

    async def listed():
        return {each.id async for each in client.temporal.list_workflows()}

    async with serving(client, Plugin([Agent("A")], model_override=model, store=store)):
        for id, conversation in (("kept", None), ("chat", "c"), ("gone", None)):
            files = [png(id, id.encode())]
            run = await client.start("A", "Look.", id=id, files=files, conversation_id=conversation)
            await run.result()
        await expire(client, "chat")
        await expire(client, "gone")

        async def only_one_is_listed():
            return await listed() == {"kept"}

        await eventually(only_one_is_listed)
        assert (await client.prune(older_than=timedelta(0))).count == 1
        assert (await client.get("kept").result()).artifact("kept").value.endswith(b"kept")
        await (await client.start("A", "Again.", conversation_id="c")).result()
    assert last_shown(model) == [png(body=b"chat").data]


async def test_a_file_is_encrypted_and_is_read_after_its_key_was_retired(tmp_path):
    url = f"sqlite:///{tmp_path / 'store.db'}"
    before, during, after = (Store(url, Keys(*keys)) for keys in ([OLD], [NEW, OLD], [NEW]))
    [reference] = await store_files(before, [RECEIPT])
    [blob] = await blobs_of(before)
    assert b"total 40" not in blob
    assert await during.reencrypt() == 1
    assert await load_file(after, reference) == RECEIPT.data
    for store in (before, during, after):
        await store.close()


async def test_an_encrypted_run_keeps_its_files_names_and_keys_out_of_history(serve, monkeypatch):
    monkeypatch.setenv("BATONPASS_ENCRYPTION_KEYS", OLD)
    model = ScriptedModel({"A": ["Seen."]})
    async with serve(Agent("A"), model=model) as client:
        run = await client.start("A", "Look.", files=[RECEIPT])
        file = (await run.result()).artifact("receipt.pdf").file
        history = await run.handle.fetch_history()
    recorded = b"".join(event.SerializeToString() for event in history.events)
    assert b"receipt.pdf" not in recorded and file.key.encode() not in recorded
    assert last_shown(model) == [RECEIPT.data]
