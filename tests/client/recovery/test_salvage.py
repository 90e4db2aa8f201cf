"""Retrying after a termination, which leaves a tree's work scattered over its histories."""

import asyncio
import uuid

import pytest
from temporalio import activity

from batonpass import Agent, Budget, Client, Plugin, Refused, RunNotFound, ToolContext, tool
from batonpass.client.core.records import fetch
from batonpass.client.recovery import salvage
from batonpass.testing import call
from batonpass.types.requests import HAPPENED
from batonpass.worker.serving import serving
from tests.client.recovery.world import World, ended, three_deep
from tests.teams import statuses_become
from tests.trees import results
from tests.waiting import eventually, requests


@pytest.mark.parametrize("victims", [[""], ["/1-Middle"], ["", "/1-Middle", "/1-Middle/1-Leaf"]])
async def test_whichever_agents_are_terminated_each_resumes_where_it_was(serve, victims):
    world = three_deep(call("pay", what="bill"))
    world.down = {("Middle", 3), ("Top", 3)}
    top = world.three_deep(budget=Budget(max_turns=12, max_tool_calls=4))
    async with serve(top, model=world) as client:
        run = await client.start("Top", "go")
        [before] = await run.wait()
    for victim in victims:
        await client.temporal.get_workflow_handle(run.id + victim).terminate()
    async with serve(top, model=world):
        await ended(run, "terminated" if "" in victims else "failed")
        world.down.clear()
        await run.retry()
        assert [request.id for request in await run.wait()] == [before.id]
        await run.approve(before.id)
        result = await run.result()
    world.assert_all_ran_once("top", "middle", "leaf", "bill")
    assert results(world.last("Top"))[-1] == ("Middle is done.", False)
    assert (result.usage.turns, result.usage.tool_calls, result.usage.children) == (9, 4, 2)


async def test_children_are_adopted_whether_they_finished_or_outlived_their_root(serve):
    started = []

    @tool
    async def slow() -> str:
        started.append("slow")
        await activity.wait_for_cancelled()
        return "just in time"

    both = [call("Quick", input="go"), call("Slow", input="go")]
    world = World({"Top": [both, "Done."], "Quick": ["Quick."], "Slow": [call("slow"), "Slow."]})
    top = world.agent("Top", Agent("Quick"), Agent("Slow", tools=[slow]))
    async with serve(top, model=world) as client:
        run = await client.start("Top", "go")

        async def one_is_done():
            return started and (await run.status()).tasks[0].status == "done"

        await eventually(one_is_done)
        await run.handle.terminate()
        await (await run.retry()).result()
    world.assert_all_ran_once()
    assert (started, results(world.last("Slow"))) == (["slow"], [("just in time", False)])
    assert results(world.last("Top")) == [("Quick.", False), ("Slow.", False)]


async def test_a_retry_by_hand_that_is_turned_down_leaves_the_work_to_a_proper_one(serve):
    world = three_deep(call("pay", what="bill"))
    async with serve(world.three_deep(), model=world) as client:
        run = await client.start("Top", "go")
        [request] = await run.wait()
        await run.handle.terminate()
        given = {"agent": "Top", "checkpoint": await run.handle.query("checkpoint")}
        await client.temporal.start_workflow(
            "AgentRun", given, id=run.id, task_queue=client.task_queue
        )
        assert "use `batonpass retry`" in await ended(run)
        await (await run.retry()).approve(request.id)
        await run.result()
    world.assert_all_ran_once("top", "middle", "leaf", "bill")


async def test_a_spawned_agent_that_was_terminated_long_ago_holds_no_retry_up(serve, monkeypatch):
    async def expired(client, run_id, execution):
        raise RunNotFound

    world = World({"Top": ["Hello."], "Old": [call("pay", what="bill")]})
    async with serve(world.agent("Top"), world.agent("Old"), model=world) as client:
        run = await client.spawn("Top")
        old = await run.spawn("Old", "go")
        await requests(run, 1)
        await old.handle.terminate()
        await statuses_become(run, "failed")
        await run.cancel()
        await ended(run, "cancelled")
        monkeypatch.setattr(salvage, "fetch", expired)
        await (await run.retry()).send("Hello?")
        await run.wait()
        status = await run.status()
    assert (status.output, [task.status for task in status.tasks]) == ("Hello.", ["failed"])
    assert "terminated" in status.tasks[0].reason.lower()


async def test_a_child_that_only_a_worker_can_close_holds_the_retry_up(serve, monkeypatch):
    world = three_deep(call("pay", what="bill"))
    async with serve(world.three_deep(), model=world) as client:
        run = await client.start("Top", "go")
        await run.wait()
    await run.handle.terminate()
    monkeypatch.setattr(salvage, "CLOSING_SECONDS", 0.1)
    with pytest.raises(Refused, match="1-Middle is still closing, which needs a worker"):
        await run.retry()


async def test_an_answer_that_no_worker_read_counts_and_its_tool_has_not_started(serve):
    world = World({"A": [call("pay", what="bill"), "Done."]})
    async with serve(world.agent("A"), model=world) as client:
        run = await client.start("A", "go")
        [request] = await run.wait()
    await run.handle.signal("answer", {"id": request.id, "ok": True})
    await run.handle.terminate()
    async with serve(world.agent("A"), model=world):
        # The query runs ahead of history, and shows a call that was never made.
        assert (await run.handle.query("checkpoint"))["steps"][0]["in_flight"]
        assert await (await run.retry()).wait() == []
    world.assert_all_ran_once("bill")
    assert results(world.last("A")) == [("did bill", False)]


async def test_a_tool_that_was_scheduled_but_never_started_runs(serve):
    calls = []

    def agent(task_queue):
        @tool(task_queue=task_queue)
        def ship() -> str:
            calls.append("ship")
            return "shipped"

        return Agent("A", tools=[ship])

    world, elsewhere = World({"A": [call("ship"), "Done."]}), f"elsewhere-{uuid.uuid4()}"
    async with serve(agent(elsewhere), model=world) as client:
        run = await client.start("A", "go")

        async def is_scheduled():
            pending = (await run.handle.describe()).raw_description.pending_activities
            return any(each.activity_id.startswith("tool") for each in pending)

        await eventually(is_scheduled)
        await run.handle.terminate()
        await run.retry()
        other = Client(client.temporal, elsewhere, client.store)
        async with serving(other, Plugin([agent(elsewhere)], model_override=world)):
            await run.result()
    assert (calls, results(world.last("A"))) == (["ship"], [("shipped", False)])


async def test_a_tool_that_had_started_is_repeated_only_if_it_is_idempotent(serve):
    keys, hanging = {"plain": [], "guarded": [], "safe": [], "once_safe": []}, True

    async def work(kind: str, ctx: ToolContext) -> str:
        keys[kind].append(ctx.idempotency_key)
        await (asyncio.Event().wait() if hanging else asyncio.sleep(0))
        return "worked"

    def agent(**options):
        options |= {"guarded": {"needs_approval": True}, "safe": {"idempotent": True}}
        return Agent("A", tools=[tool(name=kind, **options.get(kind, {}))(work) for kind in keys])

    world = World({"A": [[call(kind, kind=kind) for kind in keys], "Done."]})
    async with serve(agent(once_safe={"idempotent": True}), model=world) as client:
        run = await client.start("A", "go")
        await run.approve((await run.wait())[0].id)
        await eventually(lambda: all(keys.values()))
        await run.handle.terminate()
    hanging = False
    # What may have started must stay so through a retry that no worker saw.
    await (await run.retry()).handle.terminate()
    async with serve(agent(), model=world):
        [request] = await requests(await run.retry(), 1)
        assert (request.kind, request.tool) == ("unknown_outcome", "guarded")
        await run.answer(request.id, HAPPENED)
        await run.result()
    assert [len(each) for each in keys.values()] == [1, 1, 2, 1]
    assert keys["safe"][0] == keys["safe"][1]
    plain, _, safe, once_safe = results(world.last("A"))
    assert "is unknown" in plain[0] and "is unknown" in once_safe[0] and safe == ("worked", False)


async def test_a_run_that_no_worker_ever_saw_starts_from_its_input_and_messages(serve):
    world = World({"A": ["Done."]})
    async with serve(Agent("A"), model=world) as client:
        pass
    run = await client.start("A", "go", metadata={"tenant": "acme"})
    await run.handle.signal("send", {"text": "and this"})
    await run.handle.terminate()
    await run.retry()
    async with serve(Agent("A"), model=world):
        await run.result()
    assert [message.text for message in world.last("A").messages] == ["go", "and this"]


async def test_a_terminated_child_is_followed_through_continue_as_new(serve):
    steps = [str(number) for number in range(5)]
    lines = [*(call("do", what=what) for what in steps), call("pay", what="bill"), "Done."]
    world = World({"Top": [call("Leaf", input="go"), "Done."], "Leaf": lines})
    top = world.agent("Top", world.agent("Leaf"))
    async with serve(top, model=world, max_history_events=40) as client:
        run = await client.start("Top", "go")
        [request] = await run.wait()
        assert (await fetch(client, request.run_id)).previous
        await run.handle.terminate()
        await run.retry()
        await run.approve((await run.wait())[0].id)
        await run.result()
    world.assert_all_ran_once(*steps, "bill")
