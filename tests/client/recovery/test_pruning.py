from dataclasses import replace
from datetime import timedelta

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.client import Schedule, ScheduleActionStartWorkflow, ScheduleSpec
from temporalio.converter import DataConverter, PayloadCodec

from batonpass import Agent, ConfigError, Plugin
from batonpass.testing import call
from batonpass.worker.serving import serving
from tests.client.recovery.world import World, ended, expire
from tests.waiting import eventually

NOW = timedelta(0)


async def listed(client, count):
    async def check():
        return len([each async for each in client.temporal.list_workflows()]) == count

    await eventually(check)


@pytest.mark.slow
async def test_pruning_spares_all_that_runs_schedules_and_conversations_need(
    elsewhere, monkeypatch, cli
):
    # Encrypted, so that nothing but decoding finds the keys inside a checkpoint.
    key = {"BATONPASS_ENCRYPTION_KEYS": "A" * 43 + "="}
    monkeypatch.setenv(*key, *key.values())
    large = {name: name * 100_000 for name in ("step", "chat", "later", "brief")}
    world = World(
        {
            "Top": [call("Leaf", input="go"), "Done."],
            "Leaf": [call("do", what=large["step"]), "Done."],
            "Chat": ["Hello.", "Again."],
        }
    )
    world.down = {("Leaf", 2), ("Top", 2)}
    client, store = await elsewhere()
    agents = [world.agent("Top", world.agent("Leaf")), Agent("Chat")]
    async with serving(client, Plugin(agents, model_override=world, store=store)):
        run = await client.start("Top", large["brief"], id="kept")
        await ended(run)
        await (await client.start("Chat", large["chat"], id="old", conversation_id="c")).result()
        given = {"agent": "Chat", "input": large["later"]}
        action = ScheduleActionStartWorkflow("AgentRun", given, id="later", task_queue="batonpass")
        schedule = await client.temporal.create_schedule("s", Schedule(action, ScheduleSpec()))
        stray = await client.store.blobs.put(b"stray")
        await listed(client, 3)
        await eventually(lambda: has_schedule(client))

        assert (await client.prune()).count == 0
        assert (await client.prune(older_than=NOW, dry_run=True)).count >= 1
        assert await client.store.blobs.has(stray)
        address = client.temporal.service_client.config.target_host
        there = key | {"TEMPORAL_ADDRESS": address, "BATONPASS_STORE": store}
        done = await cli("prune", "--older-than", "0s", input="y\n", **there)
        assert "Deleted " in done.stdout
        assert not await client.store.blobs.has(stray)

        # Now only the root's checkpoint, itself offloaded, names the child's transcript.
        await expire(client, "old")
        await expire(client, "kept/1-Leaf")
        await listed(client, 1)
        assert (await client.prune(older_than=NOW)).bytes > len(large["chat"])

    world.down.clear()
    async with serving(client, Plugin(agents, model_override=world, store=store)):
        await (await run.retry()).result()
        assert world.last("Leaf").messages[1].calls[0].arguments.count("step") == 100_000
        await (await client.start("Chat", "more", conversation_id="c")).result()
        assert world.last("Chat").messages[0].text == large["chat"]
        await schedule.trigger()
        await eventually(lambda: world.last("Chat").messages[0].text == large["later"])


async def has_schedule(client):
    return [each async for each in await client.temporal.list_schedules()]


class Reversing(PayloadCodec):
    async def encode(self, payloads):
        backwards = (each.SerializeToString()[::-1] for each in payloads)
        return [Payload(metadata={"encoding": b"reversed"}, data=data) for data in backwards]

    async def decode(self, payloads):
        return [Payload.FromString(each.data[::-1]) for each in payloads]


async def test_a_client_that_cannot_read_a_run_prunes_nothing(elsewhere):
    converter = replace(DataConverter.default, payload_codec=Reversing())
    client, store = await elsewhere(data_converter=converter)
    async with serving(client, Plugin([Agent("A")], model=World({"A": ["Hi."]}), store=store)):
        await (await client.start("A", "go", id="a")).result()
    await client.store.blobs.put(b"stray")
    await listed(client, 1)
    lacking, _ = await elsewhere()
    for attempt in (lacking.prune(older_than=NOW), lacking.get("a").fork(1)):
        with pytest.raises(ConfigError, match="codec that this client lacks"):
            await attempt
    assert (await client.prune(older_than=NOW)).count == 1
