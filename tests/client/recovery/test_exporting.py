import base64
import os

import pytest
from temporalio.client import WorkflowFailureError

from batonpass import ConfigError, Plugin, Refused, RunNotFound
from batonpass.client.core import replayer
from batonpass.client.recovery import archive
from batonpass.testing import call
from batonpass.worker.serving import serving
from tests.client.recovery.world import World, ended, expire, three_deep
from tests.trees import results

LARGE = "secret " * 40_000


@pytest.mark.slow
async def test_an_encrypted_tree_with_large_payloads_goes_on_with_another_server_and_store(
    serve, elsewhere, tmp_path, monkeypatch
):
    monkeypatch.setenv("BATONPASS_ENCRYPTION_KEYS", base64.b64encode(os.urandom(32)).decode())
    world = three_deep(call("pay", what=LARGE))
    world.down = {("Leaf", 3), ("Middle", 3), ("Top", 3)}
    file = tmp_path / "run.json"
    async with serve(world.three_deep(), model=world) as client:
        run = await client.start("Top", LARGE, conversation_id="chat")
        await run.approve((await run.wait())[0].id)
        await ended(run)
    await run.export(file)
    assert "secret" not in file.read_text()
    assert file.stat().st_mode & 0o077 == 0
    world.down.clear()

    there, store = await elsewhere()
    async with serving(there, Plugin([world.three_deep()], model_override=world, store=store)):
        resumed = await there.resume(file)
        result = await resumed.result()
        with pytest.raises(Refused, match="has gone on since the file was written"):
            await there.resume(file, id="again")
    world.assert_all_ran_once("top", "middle", "leaf", LARGE)
    assert (resumed.id, result.output, result.usage.turns) == (run.id, "Top is done.", 9)
    assert world.last("Top").messages[0].text == LARGE
    assert world.last("Leaf").messages[-2].calls[0].arguments.count("secret") == 40_000
    assert len(await there.store.conversations.read("chat", 100)) == 6

    contents = await archive.read(file, there.temporal.data_converter.payload_codec)
    assert [state.agent for state in await replayer.replay(contents.records)] == [*world.scripts]
    monkeypatch.delenv("BATONPASS_ENCRYPTION_KEYS")
    with pytest.raises(ConfigError, match="BATONPASS_ENCRYPTION_KEYS"):
        await (await elsewhere())[0].resume(file)


async def test_a_waiting_tree_goes_on_under_another_id_with_its_request(serve, elsewhere, tmp_path):
    world, file = three_deep(call("pay", what="bill")), tmp_path / "run.json"
    async with serve(world.three_deep(), model=world) as client:
        run = await client.start("Top", LARGE)
        [request] = await run.wait()
        await run.export(file)
        with pytest.raises(Refused, match="still running on this server"):
            await client.resume(file, id="twin")
        with pytest.raises(Refused, match="is a child; export its root"):
            await client.get(request.run_id).export(file)

    there, store = await elsewhere()
    async with serving(there, Plugin([world.three_deep()], model_override=world, store=store)):
        resumed = await there.resume(file, id="moved")
        [again] = await resumed.wait()
        assert (again.id, again.run_id) == (request.id, "moved/1-Middle/1-Leaf")
        await resumed.approve(request.id)
        await resumed.result()
    world.assert_all_ran_once("top", "middle", "leaf", "bill")
    assert world.last("Top").messages[0].text == LARGE


async def test_on_the_runs_own_server_a_file_counts_once_as_a_retry(serve, tmp_path):
    world, file = World({"A": [call("do", what="it"), "Done."]}), tmp_path / "run.json"
    world.down = {("A", 2)}
    async with serve(world.agent("A"), model=world) as client:
        run = await client.start("A", "go")
        await ended(run)
        await run.export(file)
        world.down.clear()
        with pytest.raises(Refused, match="still on this server"):
            await client.resume(file, id="twin")
        await (await client.resume(file)).result()
        with pytest.raises(Refused, match="has gone on"):
            await client.resume(file)
        await run.export(file)
        with pytest.raises(Refused, match="has finished"):
            await client.resume(file)
        with pytest.raises(Refused, match="cannot be written: No such file"):
            await run.export(tmp_path / "nowhere" / "run.json")
    world.assert_all_ran_once("it")
    assert results(world.last("A")) == [("did it", False)]


async def test_a_file_outlasts_the_retention_that_ends_a_retry(elsewhere, tmp_path):
    world, file = three_deep(call("pay", what="bill")), tmp_path / "run.json"
    client, store = await elsewhere()
    async with serving(client, Plugin([world.three_deep()], model_override=world, store=store)):
        run = await client.start("Top", "go")
        [request] = await run.wait()
        await run.handle.terminate()
        middle = client.temporal.get_workflow_handle(f"{run.id}/1-Middle")
        with pytest.raises(WorkflowFailureError):
            await middle.result()
        await run.export(file)
        await expire(client, middle.id)
        with pytest.raises(Refused, match="1-Middle has passed its retention"):
            await run.retry()
        await expire(client, run.id)
        with pytest.raises(RunNotFound):
            await run.retry()
        await (await client.resume(file)).wait()
        await run.approve(request.id)
        await run.result()
    world.assert_all_ran_once("top", "middle", "leaf", "bill")
