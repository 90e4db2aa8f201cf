"""Whether a call may have run, after a cancel, a reset or a deploy; and pacing after the budget."""

import asyncio
import uuid

import pytest

from batonpass import Agent, Budget, Client, ModelSettings, Plugin, tool
from batonpass.testing import ScriptedModel, call
from batonpass.worker.serving import serving
from tests.refunds import refunder, refunds
from tests.resets import reset, reset_points
from tests.trees import histories, replay, results
from tests.waiting import eventually


async def has_pending_tool(run, expected=True):
    pending = (await run.handle.describe()).raw_description.pending_activities
    return any(each.activity_id.startswith("tool-") for each in pending) == expected


@pytest.fixture
async def bank(temporal_address, tmp_path):
    """`bank.queue` is a tool's own task queue, and `bank(agent)` a worker for it."""
    queue, store = f"bank-{uuid.uuid4()}", f"sqlite:///{tmp_path / 'store.db'}"
    client = await Client.connect(temporal_address, task_queue=queue, store=store)

    def worker(agent):
        return serving(client, Plugin([agent], store=store))

    worker.queue = queue
    yield worker
    await client.store.close()


@pytest.mark.parametrize("needs_approval", [False, True])
async def test_a_call_that_no_worker_had_taken_runs_after_a_cancel_and_a_retry(
    serve, bank, needs_approval
):
    refund = refunder(task_queue=bank.queue, needs_approval=needs_approval)
    agent, model = Agent("A", tools=[refund]), ScriptedModel({"A": [refunds(5), "Done."]})
    async with serve(agent, model=model) as client:
        run = await client.start("A", "Go.")
        if needs_approval:
            await run.approve((await run.wait())[0].id)
        await eventually(lambda: has_pending_tool(run))
        await run.cancel()
        await run.wait()
        assert [e.status async for e in run.events() if e.type == "tool_ended"] == ["invalid"]
        await run.retry()
        async with bank(agent):
            assert await run.wait() == []
        assert (await run.result()).usage.tool_calls == 1
    assert (refund.paid, results(model.requests[-1])) == ([5], [("refunded 5", False)])


async def test_a_call_that_was_scheduled_at_a_reset_point_needs_a_new_yes(serve, bank):
    refund = refunder(task_queue=bank.queue)
    agent, model = Agent("A", tools=[refund]), ScriptedModel({"A": [refunds(5), "Done."]})
    async with serve(agent, model=model) as client:
        run = await client.start("A", "Go.")
        [first] = await run.wait()
        await run.approve(first.id)
        await eventually(lambda: has_pending_tool(run))
        await run.send("This makes a workflow task to reset to.", wake=False)
        point = (await reset_points(client, run.id))[-1]
        async with bank(agent):
            await run.result()

    # With no workflow worker to cancel it, the copy of the activity reaches the tool's worker.
    await reset(client, point)
    async with bank(agent):
        await eventually(lambda: has_pending_tool(run, False))
        assert refund.paid == [5]
        async with serve(agent, model=model):
            [again] = await run.wait(besides=[first.id])
            assert (again.kind, refund.paid) == ("approval", [5])
            await run.approve(again.id)
            assert await run.wait() == []
    assert refund.paid == [5, 5]


async def test_a_tool_that_has_gained_approval_puts_its_unknown_outcome_to_a_person(serve):
    async def pay() -> str:
        await asyncio.Event().wait()

    @tool(needs_approval=True)
    def first() -> str:
        return "ok"

    def agent(**options):
        tools = [first, tool(timeout=0.05, **options)(pay)]
        return Agent("A", tools=tools, model_settings=ModelSettings(parallel_tool_calls=False))

    model = ScriptedModel({"A": [[call("first"), call("pay")], "Done."]})
    for rule, kinds in [(True, ["approval"]), (lambda: False, [])]:
        async with serve(agent(), model=model) as client:
            run = await client.start("A", "Go.")
            [request] = await run.wait()
        async with serve(agent(needs_approval=rule), model=model) as client:
            for kind in [*kinds, "unknown_outcome"]:
                await run.approve(request.id)
                [request] = await run.wait(besides=[request.id])
                assert (request.tool, request.kind) == ("pay", kind)
            await run.answer(request.id, "happened")
            await run.result()
            await replay(client, await histories(client, run.id))


@pytest.mark.slow
async def test_large_calls_that_waited_for_the_budget_are_paced(serve):
    @tool
    async def save(text: str) -> str:
        return "saved"

    team = [Agent("Busy", tools=[save]), Agent("Idle")]
    tasks = [call("task", agent=name, prompt="Go") for name in ["Idle"] * 7 + ["Busy"]]
    model = ScriptedModel(
        {
            "Lead": [tasks, "Done."],
            "Idle": ["Done."],
            "Busy": [[call("save", text="x" * 100_000)] * 60, "Done."],
        }
    )
    async with serve(Agent("Lead", team=team, budget=Budget(max_tool_calls=120)), model=model) as c:
        result = await (await c.start("Lead", "Go.")).result()
    assert ([task.status for task in result.tasks], result.usage.tool_calls) == (["done"] * 8, 60)
