"""Temporal's Reset is a fork: a yes that has been used never counts again."""

import pytest

from batonpass import Agent, ToolContext, ask_person, tool
from batonpass.testing import ScriptedModel, call
from tests.refunds import chain, chain_script, refunder, refunds
from tests.resets import reset, reset_points
from tests.teams import tree
from tests.trees import histories, replay
from tests.waiting import eventually, requests


def payer():
    @tool(needs_approval=True, idempotent=True)
    async def refund(amount: int, ctx: ToolContext) -> str:
        refund.paid.append((ctx.approval.request.id, ctx.idempotency_key))
        return "refunded"

    refund.paid = []
    return refund


async def approve_to_the_end(run, besides=()):
    """The ids of the requests that this approved."""
    approved = []
    while found := await run.wait(besides=[*besides, *approved]):
        approved.append(found[0].id)
        await run.approve(found[0].id)
    return approved


async def closed(client, id, execution):
    handle = client.temporal.get_workflow_handle(id, run_id=execution)

    async def check():
        return (await handle.describe()).close_time

    await eventually(check)


@pytest.mark.slow
@pytest.mark.parametrize("depth", [0, 2])
async def test_from_every_point_of_a_finished_root_a_payment_needs_a_new_yes(serve, depth):
    refund, model = payer(), chain_script(refunds(5))
    top = chain(refund) if depth else Agent("Leaf", tools=[refund])
    async with serve(top, model=model) as client:
        run = await client.start(top.name, "Go.")
        approved = await approve_to_the_end(run)
        points = await reset_points(client, run.id)
        for point in points:
            execution = await reset(client, point)
            await closed(client, run.id, execution)
            approved += await approve_to_the_end(run)
            result = await run.result()
            assert result.output == "done"
            assert tree(result.tasks) == [("Middle", "done", [("Leaf", "done")])] * bool(depth)
            await replay(client, await histories(client, run.id, execution))
    ids, keys = zip(*refund.paid, strict=True)
    assert list(ids) == approved
    assert 2 < len(set(ids)) == len(set(keys)) == len(ids) <= len(points)


@pytest.mark.parametrize("point", [0, -1])
@pytest.mark.parametrize("agent", ["", "/1-Middle", "/1-Middle/1-Leaf"])
@pytest.mark.slow
async def test_a_waiting_tree_is_reset_at_any_depth(serve, agent, point):
    refund = payer()
    async with serve(chain(refund), model=chain_script(refunds(1), refunds(2))) as client:
        run = await client.start("Top", "Go.")
        [first] = await run.wait()
        await run.approve(first.id)
        [second] = await run.wait(besides=[first.id])
        execution = await reset(client, (await reset_points(client, run.id + agent))[point])
        await closed(client, run.id + agent, execution)
        [again] = await run.wait(besides=[second.id])
        assert await requests(run, 1) == [again]
        assert len(refund.paid) == 1
        approved = [first.id, *await approve_to_the_end(run)]
        assert (await run.result()).output == "done"
    ids, keys = zip(*refund.paid, strict=True)
    assert list(ids) == approved and len(set(keys)) == len(keys)
    assert second.id not in approved


async def test_a_reset_that_delivers_an_answer_and_then_a_signal_again_can_be_replayed(serve):
    refund = payer()
    top = Agent("Top", tools=[refund], subagents=[Agent("Leaf", tools=[refund]).delegate])
    model = ScriptedModel({"Top": [refunds(1), call("Leaf", input="Go.")], "Leaf": [refunds(2)]})
    async with serve(top, model=model) as client:
        run = await client.start("Top", "Go.")
        [first] = await run.wait()
        before_the_answer = (await reset_points(client, run.id))[1]
        await run.approve(first.id)
        await run.wait(besides=[first.id])
        execution = await reset(client, before_the_answer)
        await closed(client, run.id, execution)
        await replay(client, await histories(client, run.id, execution))


@pytest.mark.slow
async def test_a_child_whose_parent_has_its_result_does_nothing_when_it_is_reset(serve):
    refund, model = payer(), chain_script(refunds(5))
    async with serve(chain(refund), model=model) as client:
        run = await client.start("Top", "Go.")
        await approve_to_the_end(run)
        leaf = f"{run.id}/1-Middle/1-Leaf"
        for point in await reset_points(client, leaf):
            await closed(client, leaf, await reset(client, point))
    assert len(refund.paid) == 1


async def test_a_task_that_was_approved_but_queued_at_the_reset_point_is_asked_about_again(serve):
    refund = refunder()
    worker = Agent("B", tools=[refund], serial=True)
    lead = Agent("A", subagents=[worker.delegate(needs_approval=True)])
    model = ScriptedModel({"A": [call("B", input="pay"), "done"], "B": [refunds(1), "paid"]})
    async with serve(lead, model=model) as client:
        run = await client.start("A", "Go.")
        [task] = await run.wait()
        await run.approve(task.id)
        await run.wait(besides=[task.id])
        await closed(client, run.id, await reset(client, (await reset_points(client, run.id))[-1]))
        [again] = await run.wait()
        assert (again.tool, again.agent) == ("B", "A") and again.id != task.id
        await run.reject(again.id, "Not twice.")
        assert tree((await run.result()).tasks) == [("B", "skipped")]
    assert refund.paid == []


@pytest.mark.parametrize("agent", ["", "/1-Middle", "/1-Middle/1-Leaf"])
async def test_an_always_does_not_cover_what_a_reset_repeats(serve, agent):
    refund = refunder()
    script = chain_script(refunds(1), refunds(2), call("ask_person", question="More?"))
    async with serve(chain(refund, ask_person), model=script) as client:
        run = await client.start("Top", "Go.")
        [first] = await run.wait()
        await run.approve(first.id, always=True)
        [question] = await run.wait(besides=[first.id])
        execution = await reset(client, (await reset_points(client, run.id + agent))[0])
        await closed(client, run.id + agent, execution)
        [again] = await run.wait(besides=[question.id])
        assert (again.tool, refund.paid) == ("refund", [1, 2])
        await run.approve(again.id, always=True)
        await run.wait(besides=[again.id])
    assert refund.paid == [1, 2, 1, 2]
