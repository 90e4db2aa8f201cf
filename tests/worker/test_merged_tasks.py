"""An update that reaches a new worker, just after a workflow task that issued no command."""

import asyncio

from batonpass import Agent, tool
from batonpass.testing import ScriptedModel, call
from tests.trees import continue_as_new, count, histories, replay
from tests.waiting import eventually


@tool(needs_approval=True)
def pay(amount: int) -> str:
    return "Paid."


AGENT = Agent("A", tools=[pay], model=ScriptedModel({"A": [call("pay", amount=1), "Done."]}))


async def test_a_run_that_waits_across_continue_as_new_and_a_deploy_replays(serve):
    async with serve(AGENT, max_history_events=60) as client:
        run = await client.start("A", "go")
        [request] = await eventually(run.pending)
        await continue_as_new(run)
    assert len((await run.handle.fetch_history()).events) == 4
    async with serve(AGENT) as client:
        await run.handle.execute_update("answer", {"id": request.id, "ok": False})
        assert (await run.result()).output == "Done."
        await replay(client, await histories(client, run.id))
    assert (await run.transcript())[-1].text == "Done."  # With no worker, the client replays it.


async def test_the_marker_does_no_harm_where_no_tasks_were_merged(serve):
    async def the_update_came_with_the_signal():
        async with serve(AGENT) as client:
            run = await client.start("A", "go")
            [request] = await eventually(run.pending)
        await run.handle.signal("unknown")
        # Temporal shows no sign of a waiting update. So it gets a head start, or else another try.
        answer = {"id": request.id, "ok": True}
        update = asyncio.create_task(run.handle.execute_update("answer", answer))
        await asyncio.wait([update], timeout=0.5)
        async with serve(AGENT) as client:
            await update
            assert (await run.result()).output == "Done."
            await replay(client, found := await histories(client, run.id))
        return count(found, "marker_recorded")

    assert await eventually(the_update_came_with_the_signal) == 1


async def test_an_update_that_comes_alone_adds_no_marker(serve):
    async with serve(AGENT) as client:
        run = await client.start("A", "go")
        [request] = await eventually(run.pending)
    async with serve(AGENT) as client:
        await run.handle.execute_update("answer", {"id": request.id, "ok": True})
        await run.result()
        assert count(await histories(client, run.id), "marker_recorded") == 0
