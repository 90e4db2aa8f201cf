"""Cancelling and terminating."""

import asyncio

import pytest
from temporalio import activity
from temporalio.client import WorkflowExecutionStatus

from batonpass import Agent, Hooks, RunFailed, tool
from batonpass.testing import ScriptedModel, call
from tests.trees import histories, replay, results
from tests.waiting import eventually, requests


@tool(needs_approval=True)
def pay() -> str:
    return "paid"


def three_deep(leaf, hooks=None):
    middle = Agent("Middle", subagents=[leaf.delegate], hooks=hooks)
    return Agent("Top", subagents=[middle.delegate], hooks=hooks)


ABOVE = {
    "Top": [call("Middle", input="go"), "Done."],
    "Middle": [call("Leaf", input="go"), "Done."],
}


async def statuses(client, run):
    ids = [run.id, f"{run.id}/1-Middle", f"{run.id}/1-Middle/1-Leaf"]
    described = [await client.temporal.get_workflow_handle(id).describe() for id in ids]
    return [each.status for each in described]


async def cancelled(run):
    await run.cancel()
    with pytest.raises(RunFailed) as failure:
        await run.result()
    assert failure.value.status == "cancelled"


async def test_cancelling_during_an_approval_closes_the_tree_leaves_first(serve):
    closed = []

    class Closing(Hooks):
        def on_close(self, ctx, reason):
            closed.append((ctx.agent, reason))

    model = ScriptedModel({**ABOVE, "Leaf": [call("pay")]})
    async with serve(
        three_deep(Agent("Leaf", tools=[pay])), model=model, hooks=Closing()
    ) as client:
        run = await client.start("Top", "go")
        await requests(run, 1)
        await cancelled(run)
        assert await statuses(client, run) == [WorkflowExecutionStatus.CANCELED] * 3
        assert await run.handle.query("pending") == []
        await replay(client, await histories(client, run.id))
    assert closed == [(name, "cancelled") for name in ("Leaf", "Middle", "Top")]


async def test_cancelling_during_a_model_call_stops_the_call(serve):
    calling, stopped = asyncio.Event(), asyncio.Event()

    async def hang(request):
        calling.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    async with serve(
        three_deep(Agent("Leaf")), model=ScriptedModel({**ABOVE, "Leaf": hang})
    ) as client:
        run = await client.start("Top", "go")
        await calling.wait()
        await cancelled(run)
        assert await statuses(client, run) == [WorkflowExecutionStatus.CANCELED] * 3
        await stopped.wait()


async def test_cancelling_during_tools_keeps_the_results_of_those_that_finish(serve):
    started = []

    @tool
    async def work(how: str) -> str:
        started.append(how)
        if how != "quick":
            await (activity.wait_for_cancelled() if how == "in time" else asyncio.Event().wait())
        return how

    calls = [call("work", how=how) for how in ("quick", "in time", "never")]
    model = ScriptedModel({**ABOVE, "Leaf": [calls, "Done."]})
    async with serve(three_deep(Agent("Leaf", tools=[work])), model=model) as client:
        run = await client.start("Top", "go")
        await eventually(lambda: len(started) == 3)
        await cancelled(run)
        await run.retry()
        assert (await run.result()).output == "Done."
    assert len(started) == 3
    assert results([r for r in model.requests if r.agent == "Leaf"][-1]) == [
        ("quick", False),
        ("in time", False),
        ("The outcome of this call is unknown: the run was stopped during the call.", True),
    ]


async def test_a_run_cancelled_before_any_worker_saw_it_calls_nothing(serve):
    model = ScriptedModel({"A": ["Hello."]})
    async with serve(Agent("A"), model=model) as client:
        pass
    run = await client.start("A", "go")
    await run.cancel()
    async with serve(Agent("A"), model=model):
        await cancelled(run)
    assert model.requests == []


async def test_terminating_the_root_leaves_no_orphan(serve):
    model = ScriptedModel({**ABOVE, "Leaf": [call("pay")]})
    async with serve(three_deep(Agent("Leaf", tools=[pay])), model=model) as client:
        run = await client.start("Top", "go")
        await requests(run, 1)
        await run.handle.terminate()

        async def children_cancelled():
            return (await statuses(client, run))[1:] == [WorkflowExecutionStatus.CANCELED] * 2

        await eventually(children_cancelled)
