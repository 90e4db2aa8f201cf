"""Turns wait on the server, for whichever worker has room."""

import asyncio
from datetime import timedelta

import pytest
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.client import Client as TemporalClient
from temporalio.worker import Worker

from batonpass import Agent, Client, Hooks, Plugin, tool
from batonpass.testing import ScriptedModel, call
from batonpass.worker.serving import serving
from tests.held import Held, turn_of
from tests.waiting import eventually, requests


async def test_a_second_worker_takes_the_turns_that_the_first_has_no_room_for(serve):
    first, second = Held(), Held()
    async with serve(Agent("A"), model=first.model, max_model_calls=2) as client:
        runs = [await client.start("A", f"run {number}") for number in range(5)]
        await eventually(lambda: len(first.inputs) == 2)
        states = sorted([(await turn_of(run)).state for run in runs])
        waiting = PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
        assert states.count(waiting) == 3
        async with serve(Agent("A"), model=second.model, max_model_calls=2):
            await eventually(lambda: len(second.inputs) == 2)
            assert len(first.inputs) == 2
            first.release(5), second.release(5)
            assert [(await run.result()).output for run in runs] == ["Done."] * 5
    assert len(first.inputs + second.inputs) == 5


async def test_a_few_turns_skip_the_turns_queue_and_count_towards_the_cap(serve):
    held, scheduled = Held(), PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
    async with serve(Agent("A"), model=held.model, max_model_calls=8) as client:
        for wave in range(2):  # The second shows that the places are given back.
            runs = [await client.start("A", "Go") for _ in range(10)]
            await eventually(lambda wave=wave: len(held.inputs) == 10 * wave + 8)
            turns = [await turn_of(run) for run in runs]
            queues = [turn.activity_options.task_queue.name for turn in turns]
            assert queues.count(client.task_queue) == 1
            assert [turn.state for turn in turns].count(scheduled) == 2
            held.release(10)
            for run in runs:
                await run.result()


async def test_a_run_that_is_evicted_gives_its_place_back(temporal_address, run_id, tmp_path):
    held, store = Held(), f"sqlite:///{tmp_path / 'store.db'}"
    client = await Client.connect(temporal_address, task_queue=run_id, store=store)
    plugin = Plugin([Agent("A")], model=held.model, store=store, max_model_calls=100)
    async with serving(client, plugin, max_cached_workflows=8):  # So it has one place.
        turns = [await turn_of(await client.start("A", "Go")) for _ in range(12)]
    queues = [turn.activity_options.task_queue.name for turn in turns]
    assert queues.count(run_id) == 2


async def test_turns_hold_up_no_answer_tool_or_hook(temporal_address, run_id, tmp_path):
    happened, held = [], Held()

    @tool(needs_approval=True)
    async def pay() -> str:
        happened.append("tool")
        return "Paid."

    class Noting(Hooks):
        async def on_settled(self, ctx, *outcome):
            happened.append("hook")

    payer = ScriptedModel({"Payer": [call("pay"), "Done."]})
    agents = [
        Agent("A", model=held.model),
        Agent("Payer", tools=[pay], model=payer, hooks=Noting()),
    ]
    store = f"sqlite:///{tmp_path / 'store.db'}"
    client = await Client.connect(temporal_address, task_queue=run_id, store=store)
    async with serving(
        client, Plugin(agents, store=store, max_model_calls=1), max_concurrent_activities=1
    ):
        paying = await client.start("Payer", "Go")
        [request] = await requests(paying, 1)
        for run in [await client.start("A", "Go") for _ in range(3)]:
            await turn_of(run)
        await eventually(lambda: held.inputs)
        await paying.approve(request.id)
        await eventually(lambda: sorted(happened) == ["hook", "tool"])
        assert len(held.inputs) == 1


@pytest.fixture
def own_worker(temporal_address, run_id, tmp_path):
    """A client, and a worker that is built as the manual shows."""

    async def build(model, **options):
        plugin = Plugin([Agent("A")], model=model, store=f"sqlite:///{tmp_path / 'store.db'}")
        temporal = await TemporalClient.connect(temporal_address, plugins=[plugin])
        return Client(temporal, run_id, plugin.store), Worker(
            temporal, task_queue=run_id, **options
        )

    return build


async def test_a_users_own_worker_lets_a_turn_finish_when_it_shuts_down(own_worker):
    held = Held()
    client, worker = await own_worker(held.model, graceful_shutdown_timeout=timedelta(minutes=1))
    running = asyncio.create_task(worker.run())
    run = await client.start("A", "Go")
    await eventually(lambda: held.inputs)
    assert (await turn_of(run)).activity_options.task_queue.name == f"{client.task_queue}/turns"
    stopping = asyncio.create_task(worker.shutdown())
    await run.handle.describe()
    assert not stopping.done()
    held.release()
    await asyncio.gather(stopping, running)
    assert held.cancelled == []
    assert not (await run.handle.describe()).raw_description.pending_activities


async def test_cancelling_a_users_own_worker_stops_its_turns(own_worker):
    held = Held()
    client, worker = await own_worker(held.model)
    running = asyncio.create_task(worker.run())
    await client.start("A", "Go")
    await eventually(lambda: held.inputs)
    running.cancel()
    await asyncio.wait([running])
    assert running.cancelled() and worker.is_shutdown
    assert held.cancelled == ["Go"]
