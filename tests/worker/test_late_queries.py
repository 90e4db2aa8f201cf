"""A query that waits for a worker, while answers arrive behind it."""

import asyncio

import pytest

from batonpass import Agent, tool
from batonpass.testing import ScriptedModel, call
from batonpass.worker import late_queries
from tests.trees import histories, replay
from tests.waiting import eventually


@tool(needs_approval=True)
def pay(amount: int) -> str:
    return "Paid."


MODEL = ScriptedModel({"A": [[call("pay", amount=1), call("pay", amount=2)], "Done."]})
AGENT = Agent("A", tools=[pay], model=MODEL)


@pytest.fixture
def evicted(monkeypatch):
    found, evict = [], late_queries.evict
    monkeypatch.setattr(late_queries, "evict", lambda *args: (found.append(args), evict(*args)))
    return found


async def suspended(serve):
    """A run with two requests, whose worker has gone."""
    async with serve(AGENT) as client:
        run = await client.start("A", "go")
        return run, await eventually(run.pending)


async def test_the_run_goes_on_as_its_replay_does(serve, evicted):
    async def the_query_came_first():
        run, requests = await suspended(serve)
        first, second = ({"id": each.id, "ok": True} for each in requests)
        # Temporal shows no sign of a waiting query. So it gets a head start, or else another try.
        query = asyncio.create_task(run.handle.query("pending"))
        await asyncio.wait([query], timeout=0.5)
        await run.handle.signal("answer", first)
        update = asyncio.create_task(run.handle.execute_update("answer", second))
        async with serve(AGENT) as client:
            await asyncio.gather(query, update)
            assert (await run.result()).output == "Done."
            await replay(client, await histories(client, run.id))
        return evicted

    await eventually(the_query_came_first)


async def test_other_queries_leave_the_run_in_the_cache(serve, evicted):
    run, requests = await suspended(serve)
    async with serve(AGENT):
        assert len(await run.handle.query("pending")) == 2
        await run.handle.execute_update("answer", {"id": requests[0].id, "ok": True})
        assert len(await run.handle.query("pending")) == 1
    assert not evicted
