"""A budget that asks a person for more."""

from decimal import Decimal

import pytest

from batonpass import Agent, Budget, ConfigError, Hooks, Refused, RunFailed
from batonpass.testing import ScriptedModel, call
from tests.payments import ANA, BO, CY, OUTSIDER, TWO, approve
from tests.spending import PRICES, WORK, turns, work
from tests.teams import also_continuing_as_new
from tests.trees import count, histories, replay, results
from tests.waiting import eventually, requests

ASKS = Budget(max_cost="0.20", on_limit="ask")
SOLO = Agent("Solo", tools=[work], budget=ASKS)


def solo(turns_in_all):
    return ScriptedModel({"Solo": turns(*[WORK] * (turns_in_all - 1))})


async def next_request(run, earlier=None):
    async def check():
        return [each for each in await run.pending() if not earlier or each.id != earlier.id]

    [request] = await eventually(check)
    return request


async def test_a_yes_allows_as_much_again_an_edit_another_total_and_a_no_ends_the_run(serve):
    model, announced = solo(20), []

    class Announce(Hooks):
        def on_request(self, ctx, request):
            announced.append(request.id)

    async with serve(SOLO, model=model, prices=PRICES, hooks=Announce()) as client:
        run = await client.start("Solo", "Go")
        [first] = await run.wait()
        assert (first.kind, first.tool, first.prompt) == (
            "approval",
            "batonpass.budget",
            "Solo reached its limit of max_cost=0.2, having spent $0.20. Raise it to $0.40?",
        )
        assert first.typed_arguments == {"max_cost": Decimal("0.40")}
        await run.approve(first.id)

        second = await next_request(run, first)
        assert (len(model.requests), second.data) == (4, {"spent": "0.40"})
        for edits, cause in [
            ({"max_cost": "0.40"}, "must be over the 0.40 spent"),
            ({"max_cost": None}, "must be over"),
            ({"max_cost": "lots"}, "max_cost: .* decimal"),
            ({"max_turns": 9}, "only max_cost"),
        ]:
            with pytest.raises(Refused, match=cause):
                await run.approve(second.id, arguments=edits)
        with pytest.raises(Refused, match="always"):
            await run.approve(second.id, always=True)
        await run.approve(second.id, arguments={"max_cost": 0.5})

        third = await next_request(run, second)
        await run.reject(third.id)
        result = await run.result()
        await replay(client, await histories(client, run.id))
    assert (result.status, result.usage.cost) == ("incomplete", Decimal("0.5"))
    assert result.reason == "Solo reached its limit of max_cost=0.5"
    assert announced == [first.id, second.id, third.id]


@also_continuing_as_new
async def test_a_tree_makes_one_request_which_outlasts_its_worker(serve, events):
    lead = Agent("Lead", subagents=[Agent("Leaf", tools=[work]).delegate])
    model = ScriptedModel(
        {"Lead": turns([call("Leaf", input="Go")] * 3), "Leaf": turns(WORK, WORK)}
    )
    options = {"model": model, "prices": PRICES, "max_history_events": events}
    async with serve(lead, **options) as client:
        run = await client.start("Lead", "Go", budget=Budget(max_cost="0.60", on_limit="ask"))
        [request] = await requests(run, 1)
    assert request.agent == "Lead" and 6 <= len(model.requests) <= 8
    async with serve(lead, **options) as client:
        run = client.get(run.id)
        await run.approve(request.id)
        result = await run.result()
    assert (result.status, result.usage.cost) == ("done", Decimal("1.1"))
    assert [decision.request.id for decision in result.decisions] == [request.id]


async def test_a_no_to_a_childs_own_request_is_an_error_result_and_no_answerer_is_asked(serve):
    child = Agent("Leaf", tools=[work], budget=Budget(max_tool_calls=1, on_limit="ask"))
    lead = Agent("Lead", subagents=[child.delegate], answerer=lambda request, ctx: True)
    model = ScriptedModel({"Lead": turns([call("Leaf", input="Go")]), "Leaf": turns(WORK * 2)})
    async with serve(lead, model=model) as client:
        run = await client.start("Lead", "Go")
        [request] = await run.wait()
        assert (request.path, request.arguments) == (["Lead", "Leaf"], {"max_tool_calls": 2})
        await run.reject(request.id)
        result = await run.result()
    [(text, is_error)] = results(model.requests[-1])
    assert result.status == "done" and is_error and "max_tool_calls=1" in text


async def test_an_expired_request_is_a_no_and_a_retry_asks_again(serve):
    async with serve(SOLO, model=solo(3), prices=PRICES) as client:
        run = await client.start("Solo", "Go", budget=Budget(expires_in=0.01))
        result = await run.result()
        assert (result.limit.name, result.decisions[0].how) == ("max_cost", "expired")
        run = await run.retry(budget=Budget(expires_in=3600))
        [request] = await run.wait()
        await run.approve(request.id)
        assert (await run.result()).usage.cost == Decimal("0.3")


async def test_an_interrupt_withdraws_the_request_and_the_next_message_asks_again(serve):
    async with serve(SOLO, model=solo(3), prices=PRICES) as client:
        run = await client.spawn("Solo", "Go")
        await requests(run, 1)
        await run.interrupt()
        await requests(run, 0)
        await run.send("Go on")
        [request] = await requests(run, 1)
        await run.approve(request.id)

        async def has_answered():
            return (await run.status()).output == "Done."

        await eventually(has_answered)


async def test_a_message_that_withdraws_the_request_is_not_a_no(serve):
    async with serve(SOLO, model=solo(3), prices=PRICES, audit=True) as client:
        run = await client.start("Solo", "Go")
        [first] = await run.wait()
        await run.send("Hurry", withdraw=True)
        await run.approve((await next_request(run, first)).id, by="maya")
        assert (await run.result()).status == "done"
        assert [each.tool for each in await client.audit(person="maya")] == ["batonpass.budget"]


async def test_closing_an_agent_ends_its_wait_for_more(serve):
    async with serve(SOLO, model=solo(3), prices=PRICES) as client:
        run = await client.spawn("Solo", "Go")
        await requests(run, 1)
        await run.close()
        assert (await run.result()).usage.cost == Decimal("0.2")


async def test_the_clock_of_the_whole_tree_stops_while_a_person_is_asked(serve):
    child = Agent("Leaf", tools=[work], budget=Budget(max_seconds=3600))
    lead = Agent("Lead", subagents=[child.delegate])
    model = ScriptedModel({"Lead": turns([call("Leaf", input="Go")]), "Leaf": turns(WORK)})
    async with serve(lead, model=model, prices=PRICES) as client:
        run = await client.start("Lead", "Go", budget=ASKS.updated(Budget(max_seconds=3600)))
        [request] = await requests(run, 1)

        async def has_no_timer():
            found = await histories(client, run.id)
            return count(found, "timer_started") == count(found, "timer_canceled") >= 2

        await eventually(has_no_timer)
        await run.approve(request.id)
        assert (await run.result()).status == "done"


async def test_a_fork_needs_a_yes_of_its_own(serve):
    async with serve(SOLO, model=solo(3), prices=PRICES) as client:
        run = await client.start("Solo", "Go")
        [request] = await run.wait()
        await run.approve(request.id)
        await run.result()
        fork = await run.fork(at=2)
        [again] = await fork.wait()
        assert (again.prompt, again.id != request.id) == (request.prompt, True)
        await fork.approve(again.id)
        assert (await fork.result()).usage.cost == Decimal("0.3")


@pytest.mark.usefixtures("signing_key")
@pytest.mark.parametrize("name", ["Solo", "Lead"])
async def test_only_a_quorum_of_a_budgets_approvers_can_allow_more(serve, name):
    guarded = Agent("Solo", tools=[work], budget=Budget(max_cost="0.20", approvers=TWO))
    lead = Agent("Lead", subagents=[guarded.delegate])
    model = ScriptedModel({"Lead": turns([call("Solo", input="Go")]), "Solo": turns(*[WORK] * 6)})
    async with serve(lead if name == "Lead" else guarded, model=model, prices=PRICES) as client:
        run = await client.start(name, "Go")
        [first] = await run.wait()
        with pytest.raises(Refused, match="only an answer that is signed"):
            await run.approve(first.id, by="ana")
        with pytest.raises(Refused, match="oz may not answer"):
            await run.approve(first.id, person=OUTSIDER)
        await run.approve(first.id, person=ANA)
        await run.approve(first.id, arguments={"max_cost": "0.70"}, person=BO)
        edited = await next_request(run, first)
        assert edited.prompt.endswith("Raise it to $0.70?") and edited.quorum.yes == ["bo"]

        await run.cancel()
        with pytest.raises(RunFailed):
            await run.result()
        await run.retry()
        [again] = await run.wait()
        assert (again.id, again.quorum.yes) == (edited.id, ["bo"])
        await approve(run, again, CY)
        result = await run.result()
        await replay(client, await histories(client, run.id))
    assert result.status == "done" and result.usage.cost >= Decimal("0.70")


async def test_a_worker_whose_budget_has_approvers_needs_a_key(serve):
    with pytest.raises(ConfigError, match="BATONPASS_SIGNING_KEY is not set"):
        async with serve(Agent("Solo", budget=Budget(max_turns=1, approvers=TWO)), model=solo(1)):
            pass
