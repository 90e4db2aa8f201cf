"""Retrying runs that failed, were cancelled or stopped at a limit."""

import asyncio
from collections import Counter
from contextlib import suppress

import pytest
from temporalio.client import Schedule, ScheduleActionStartWorkflow, ScheduleSpec

from batonpass import Agent, Budget, Refused, RunNotFound, ToolContext, tool
from batonpass.testing import call
from batonpass.workflows.lifecycle import opening
from tests.client.recovery.world import World, ended, three_deep
from tests.trees import count, histories, results
from tests.waiting import eventually, requests


async def test_after_an_outage_a_retry_completes_the_failed_children_and_repeats_nothing(serve):
    world = three_deep(call("pay", what="bill"))
    world.down = {("Leaf", 3), ("Middle", 3), ("Top", 3)}
    async with serve(world.three_deep(), model=world) as client:
        run = await client.start("Top", "go")
        await run.approve((await requests(run, 1))[0].id)
        assert "the provider is down" in await ended(run)
        with pytest.raises(Refused, match=f"is a child; retry its root, {run.id}"):
            await client.get(f"{run.id}/1-Middle").retry()
        await ended(await run.retry())
        world.down.clear()
        result = await (await run.retry()).result()
    world.assert_all_ran_once("top", "middle", "leaf", "bill")
    assert results(world.last("Middle")) == [("did middle", False), ("Leaf is done.", False)]
    assert results(world.last("Top")) == [("did top", False), ("Middle is done.", False)]
    assert (result.usage.turns, result.usage.tool_calls, result.usage.children) == (9, 4, 2)
    assert len(result.decisions) == 1


async def test_a_failed_child_whose_error_a_turn_has_read_stays_failed(serve):
    world = World({"Top": [call("Leaf", input="go"), call("do", what="instead"), "Done."]})
    world.down = {("Leaf", 1), ("Top", 3)}
    async with serve(world.agent("Top", world.agent("Leaf")), model=world) as client:
        run = await client.start("Top", "go")
        await ended(run)
        world.down.clear()
        result = await (await run.retry()).result()
    world.assert_all_ran_once("instead")
    assert [task.status for task in result.tasks] == ["failed"]


async def test_a_plan_goes_on_with_its_failed_task_and_those_that_waited_for_it(serve):
    tasks = [
        {"id": "a", "agent": "A", "prompt": "go"},
        {"id": "b", "agent": "B", "prompt": "go", "depends_on": ["a"]},
        {"id": "c", "agent": "C", "prompt": "go", "depends_on": ["b"]},
    ]
    scripts = {name: [call("do", what=name), f"{name} is done."] for name in "ABC"}
    world = World({"Top": [call("plan", tasks=tasks), "Done."], **scripts})
    world.down = {("B", 2), ("Top", 2)}
    top = Agent("Top", team=[world.agent(name) for name in "ABC"], planner=True)
    async with serve(top, model=world) as client:
        run = await client.start("Top", "go")
        await ended(run)
        world.down.clear()
        result = await (await run.retry()).result()
    world.assert_all_ran_once(*"ABC")
    assert [task.status for task in result.tasks] == ["done"] * 3
    assert "B is done." in world.last("C").messages[0].text


async def test_a_cancelled_run_asks_its_open_request_again_and_no_settled_one(serve):
    world = three_deep(call("pay", what="first"), call("pay", what="second"))
    async with serve(world.three_deep(), model=world) as client:
        run = await client.start("Top", "go")
        [first] = await run.wait()
        await run.approve(first.id)
        [second] = await run.wait(besides=[first.id])
        await run.cancel()
        await ended(run, "cancelled")
        await run.retry()
        assert [request.id for request in await run.wait()] == [second.id]
        await run.approve(second.id)
        await run.result()
    world.assert_all_ran_once("top", "middle", "leaf", "first", "second")


async def test_an_incomplete_run_goes_on_with_a_larger_budget(serve):
    world = three_deep()
    async with serve(world.three_deep(budget=Budget(max_turns=5)), model=world) as client:
        run = await client.start("Top", "go")
        assert (await run.result()).status == "incomplete"
        assert (await (await run.retry()).result()).status == "incomplete"
        assert world.turns.total() == 5
        result = await (await run.retry(budget=Budget(max_turns=8))).result()
    assert result.output == "Top is done."
    world.assert_all_ran_once("top", "middle", "leaf")


async def test_a_retry_uses_todays_code_and_keeps_the_approval_and_the_idempotency_key(serve):
    keys = []

    def agent(instructions, fault):
        @tool(needs_approval=True, idempotent=True, max_attempts=1, on_error="fail")
        def refund(ctx: ToolContext) -> str:
            keys.append(ctx.idempotency_key)
            if fault:
                raise fault
            return "refunded"

        return Agent("A", instructions=instructions, tools=[refund])

    world = World({"A": [call("refund"), "Done."]})
    async with serve(agent("Old.", OSError("the bank is down")), model=world) as client:
        run = await client.start("A", "go")
        await run.approve((await run.wait())[0].id)
        assert "the bank is down" in await ended(run)
    await run.retry()  # With no worker.
    async with serve(agent("New.", None), model=world):
        await run.result()
    assert len(keys) == 2 and keys[0] == keys[1]
    assert (world.last("A").instructions, results(world.last("A"))) == (
        "New.",
        [("refunded", False)],
    )


async def test_a_retry_may_name_another_model_for_the_whole_tree(serve):
    scripts = {"Top": [call("Leaf", input="go"), "Done."], "Leaf": ["Hello."]}
    first, second = World(scripts, "scripted:first"), World(scripts, "scripted:second")
    first.down = {("Leaf", 1), ("Top", 2)}
    top = first.agent("Top", Agent("Leaf", model=first), model=first)
    async with serve(top, Agent("Other", model=second)) as client:
        run = await client.start("Top", "go")
        await ended(run)
        await (await run.retry(model="scripted:second")).result()
    assert (list(first.turns), list(second.turns)) == ([("Top", 1)], [("Leaf", 1), ("Top", 2)])


async def test_a_running_finished_or_unknown_run_is_refused(serve):
    world = World({"A": [call("pay", what="bill"), "Done."]})
    async with serve(world.agent("A"), model=world) as client:
        run = await client.start("A", "go")
        [request] = await run.wait()
        with pytest.raises(Refused, match="is running"):
            await run.retry()
        await run.approve(request.id)
        await run.result()
        with pytest.raises(Refused, match="has finished"):
            await run.retry()
        with pytest.raises(RunNotFound):
            await client.get("nobody").retry()
    world.assert_all_ran_once("bill")


async def test_of_several_retries_at_once_one_counts(serve):
    world = World({"A": [call("do", what="once"), "Done."]})
    world.down = {("A", 1)}
    async with serve(world.agent("A"), model=world) as client:
        run = await client.start("A", "go")
        await ended(run)
        world.down.clear()
        outcomes = await asyncio.gather(*(run.retry() for _ in range(4)), return_exceptions=True)
        await run.result()
    assert Counter(type(each).__name__ for each in outcomes) == {"Run": 1, "Refused": 3}
    world.assert_all_ran_once("once")


async def test_a_slow_retry_is_refused_after_a_quicker_one_has_come_and_gone(serve, monkeypatch):
    world = World({"A": [call("do", what="once"), "Done."]})
    world.down = {("A", 1)}
    async with serve(world.agent("A"), model=world) as client:
        run = await client.start("A", "go")
        await ended(run)
        world.down = {("A", 2)}
        service = client.temporal.workflow_service
        start = service.start_workflow_execution

        async def overtaken(request, **options):
            monkeypatch.undo()
            await ended(await run.retry())
            return await start(request, **options)

        monkeypatch.setattr(service, "start_workflow_execution", overtaken)
        with pytest.raises(Refused, match="already been retried"):
            await run.retry()
        world.down.clear()
        await (await run.retry()).result()
    world.assert_all_ran_once("once")


async def test_a_retry_goes_on_from_the_last_of_many_executions(serve):
    steps = [str(number) * 20_000 for number in range(8)]
    lines = [call("do", what=what) for what in steps]
    world = World({"Top": [call("Leaf", input="go"), "Done."], "Leaf": [*lines, "Done."]})
    world.down = {("Leaf", 8), ("Top", 2)}
    top = world.agent("Top", world.agent("Leaf"))
    async with serve(top, model=world, max_history_events=30) as client:
        run = await client.start("Top", "go")
        await ended(run)
        assert count(await histories(client, run.id), "workflow_execution_continued_as_new") > 1
        world.down.clear()
        await (await run.retry()).result()
    world.assert_all_ran_once(*steps)
    assert results(world.last("Leaf")) == [(f"did {what}", False) for what in steps]


async def test_a_run_whose_input_was_not_valid_is_refused(serve, run_id):
    async with serve(Agent("A"), model=World({})) as client:
        await client.temporal.start_workflow(
            "AgentRun", {"agnt": "A"}, id=run_id, task_queue=client.task_queue
        )
        await ended(client.get(run_id))
        with pytest.raises(Refused, match="was not valid"):
            await client.get(run_id).retry()


async def test_a_retry_that_a_worker_could_not_read_loses_nothing(serve, monkeypatch):
    def too_old(*arguments):
        raise Refused("version 2 is from a newer release")

    world = World({"A": [call("do", what="once"), "Done."]})
    world.down = {("A", 2)}
    async with serve(world.agent("A"), model=world) as client:
        run = await client.start("A", "go")
        await ended(run)
        world.down.clear()
    await run.retry()
    with monkeypatch.context() as patch:
        patch.setattr(opening, "begin", too_old)
        async with serve(world.agent("A"), model=world):
            assert "from a newer release" in await ended(run)
    async with serve(world.agent("A"), model=world):
        await (await run.retry()).result()
    world.assert_all_ran_once("once")


async def test_a_run_that_a_schedule_started_can_be_retried(serve, run_id):
    world = World({"A": ["Done."]})
    world.down = {("A", 1)}
    async with serve(Agent("A"), model=world) as client:
        given = {"agent": "A", "input": "go"}
        action = ScheduleActionStartWorkflow(
            "AgentRun", given, id=run_id, task_queue=client.task_queue
        )
        schedule = await client.temporal.create_schedule(
            run_id, Schedule(action, ScheduleSpec()), trigger_immediately=True
        )

        async def started():
            return (await schedule.describe()).info.recent_actions

        run = client.get((await eventually(started))[0].action.workflow_id)
        await ended(run)
        world.down.clear()
        assert (await (await run.retry()).result()).output == "Done."


async def test_a_turn_that_finishes_as_the_run_is_cancelled_is_kept(serve):
    async def just_in_time(request):
        if len(world.requests) == 1:
            with suppress(asyncio.CancelledError):
                await asyncio.Event().wait()
        return call("do", what="it")

    world = World({"A": [just_in_time, "Done."]})
    async with serve(world.agent("A"), model=world) as client:
        run = await client.start("A", "go")
        await eventually(lambda: world.requests)
        await run.cancel()
        await ended(run, "cancelled")
        assert world.effects == []
        await (await run.retry()).result()
    assert len(world.requests) == 2
    world.assert_all_ran_once("it")
