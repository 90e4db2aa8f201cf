"""Budgets, in real trees. `test_rules.py` tries the orders in which messages can arrive."""

import asyncio
import json

import pytest

from batonpass import Agent, Budget, ModelSettings, tool
from batonpass.models import ModelReply
from batonpass.testing import ScriptedModel, call
from batonpass.types import Usage
from tests.spending import PRICES
from tests.teams import Gates, also_continuing_as_new, asked, statuses_become, tree
from tests.trees import count, histories, results
from tests.waiting import eventually


class Family:
    """Top, two Middles and four Leaves at once. Each turn costs 100 tokens."""

    def __init__(self, leaf_calls=1000):
        self.tool_calls = 0

        @tool
        async def work() -> str:
            self.tool_calls += 1
            return "ok"

        def script(*turns):
            usage = Usage(input_tokens=90, output_tokens=10)
            replies = [ModelReply(text="So far.", calls=calls, usage=usage) for calls in turns]
            return [*replies, ModelReply(text="Done.", usage=usage)]

        middle = Agent("Middle", subagents=[Agent("Leaf", tools=[work]).delegate])
        self.top = Agent("Top", subagents=[middle.delegate])
        self.model = ScriptedModel(
            {
                "Top": script([call("Middle", input="Go")] * 2),
                "Middle": script([call("Leaf", input="Go")] * 2),
                "Leaf": script(*[[call("work")] * 2] * leaf_calls),
            }
        )


@pytest.mark.parametrize(("limit", "events"), [("max_turns", 4000), ("max_tool_calls", 20)])
async def test_parallel_grandchildren_use_up_a_limit_and_never_exceed_it(serve, events, limit):
    family = Family()
    async with serve(family.top, model=family.model, max_history_events=events) as client:
        result = await (await client.start("Top", "Go", budget=Budget(**{limit: 9}))).result()
    spent = {"max_turns": len(family.model.requests), "max_tool_calls": family.tool_calls}
    assert spent[limit] == 9
    assert (result.usage.turns, result.usage.tool_calls) == tuple(spent.values())
    assert (result.status, result.output) == ("incomplete", "So far.")
    assert result.reason == f"Top reached its limit of {limit}=9"
    assert tree(result.tasks) == [("Middle", "incomplete", [("Leaf", "incomplete")] * 2)] * 2


async def test_tokens_are_exceeded_by_at_most_one_call_for_each_running_agent(serve):
    family = Family()
    async with serve(family.top, model=family.model) as client:
        result = await (await client.start("Top", "Go", budget=Budget(max_tokens=850))).result()
    assert result.limit.name == "max_tokens"
    assert 850 <= result.usage.tokens == 100 * len(family.model.requests) < 850 + 4 * 100


@also_continuing_as_new
async def test_money_is_exceeded_by_at_most_one_turn_for_each_running_agent(serve, events):
    family = Family()
    options = {"model": family.model, "prices": PRICES, "max_history_events": events}
    async with serve(family.top, **options) as client:
        result = await (await client.start("Top", "Go", budget=Budget(max_cost="0.85"))).result()
    assert result.reason == "Top reached its limit of max_cost=0.85"
    assert 85 <= result.usage.cost * 100 == 10 * len(family.model.requests) < 85 + 4 * 10


async def test_children_are_counted_across_the_tree_and_a_retry_keeps_the_work(serve):
    family = Family(leaf_calls=1)
    async with serve(family.top, model=family.model) as client:
        run = await client.start("Top", "Go", budget=Budget(max_children=5))
        stopped = await run.result()
        assert (stopped.limit.name, stopped.usage.children) == ("max_children", 5)
        result = await (await run.retry(budget=Budget(max_children=6))).result()
    assert (result.status, result.usage.children, family.tool_calls) == ("done", 6, 8)
    assert len(family.model.requests) == 14


async def test_a_budget_that_is_exactly_enough_is_enough_also_across_continue_as_new(serve):
    family = Family(leaf_calls=1)
    budget = Budget(max_turns=14, max_tool_calls=8, max_children=6, max_tokens=1400, max_depth=2)
    async with serve(family.top, model=family.model, max_history_events=20) as client:
        result = await (await client.start("Top", "Go", budget=budget)).result()
    assert (result.status, result.usage.turns, result.usage.tool_calls) == ("done", 14, 8)


async def test_without_a_budget_a_tree_sends_no_signal_and_sets_no_timer(serve):
    family = Family(leaf_calls=1)
    async with serve(family.top, model=family.model) as client:
        run = await client.start("Top", "Go")
        await run.result()
        found = await histories(client, run.id)
    assert count(found, "workflow_execution_signaled") == count(found, "timer_started") == 0
    assert count(found, "activity_task_scheduled") == 14 + 8


@tool(needs_approval=True)
def pay() -> str:
    return "paid"


@tool
def step() -> str:
    return "ok"


async def test_a_child_that_waits_for_a_person_leaves_its_share_to_its_sibling(serve):
    team = [Agent("Payer", tools=[pay]), Agent("Busy", tools=[step])]
    model = ScriptedModel(
        {
            "Lead": [[call("task", agent=each.name, prompt="Go") for each in team], "Done."],
            "Payer": [call("pay"), "Paid."],
            "Busy": [[call("step")] * 11, "Done."],
        }
    )
    lead = Agent("Lead", team=team, budget=Budget(max_tool_calls=12))
    async with serve(lead, model=model) as client:
        run = await client.start("Lead", "Go")
        await statuses_become(run, "running", "done")
        [request] = await run.wait()
        await run.approve(request.id)
        result = await run.result()
    assert (result.status, result.usage.tool_calls) == ("done", 12)


async def test_a_childs_own_limit_is_an_error_result_with_its_work_so_far(serve):
    child = Agent("Child", tools=[step], budget=Budget(max_turns=2))
    busy = ModelReply(text="Half way.", calls=[call("step")])
    model = ScriptedModel({"Lead": [call("Child", input="Go"), "Done."], "Child": lambda _: busy})
    async with serve(Agent("Lead", subagents=[child.delegate]), model=model) as client:
        result = await (await client.start("Lead", "Go")).result()
    assert (result.status, tree(result.tasks)) == ("done", [("Child", "incomplete")])
    assert results(model.requests[-1]) == [
        ("Child reached its limit of max_turns=2. Its work so far:\nHalf way.", True)
    ]


@pytest.mark.parametrize(("given", "depth"), [(None, 5), (1, 1)])
async def test_an_agent_that_delegates_to_itself_stops_at_the_depth_limit(serve, given, depth):
    agent = Agent("Deep", budget=Budget(max_depth=given))
    agent.subagents.append(agent.delegate)
    model = ScriptedModel({"Deep": [call("Deep", input="Go")]})
    async with serve(agent, model=model) as client:
        result = await (await client.start("Deep", "Go")).result()
    assert result.reason == f"Deep reached its limit of max_depth={depth}"
    assert result.usage.children == depth


async def test_max_concurrent_holds_for_every_parent_in_the_tree(serve):
    gates = Gates()
    middle = Agent("Middle", subagents=[Agent("Leaf").delegate])
    model = ScriptedModel(
        {
            "Top": [call("Middle", input="Go"), "Done."],
            "Middle": [[call("Leaf", input=name) for name in "ab"], "Done."],
            "Leaf": gates.line,
        }
    )
    async with serve(Agent("Top", subagents=[middle.delegate]), model=model) as client:
        run = await client.start("Top", "Go", budget=Budget(max_concurrent=1))
        await gates.reached("a")
        await statuses_become((await run.children())[0], "running", "queued")
        gates.open("a", "b")
        await run.result()


async def test_max_seconds_stops_a_handoff_targets_first_turn_and_a_child_in_mid_call(serve):
    never = lambda _: asyncio.Event().wait()  # noqa: E731
    slow = Agent("Slow", budget=Budget(max_seconds=0.3))
    triage = Agent("Triage", subagents=[slow.handoff], budget=Budget(max_seconds=600))
    lead = Agent("Lead", subagents=[Agent("Child").delegate], budget=Budget(max_seconds=1.5))
    model = ScriptedModel(
        {
            "Triage": [call("handoff_to_Slow")],
            "Lead": [call("Child", input="Go")],
            "Slow": never,
            "Child": never,
        }
    )
    async with serve(triage, lead, model=model) as client:
        runs = [await client.start(agent, "Go") for agent in (triage, lead)]
        handed, delegated = [await run.result() for run in runs]
    assert handed.reason == "Slow reached its limit of max_seconds=0.3"
    assert delegated.reason == "Lead reached its limit of max_seconds=1.5"
    assert "running" not in {task.status for task in delegated.tasks}


async def test_the_clock_stands_while_a_grandchild_waits_for_a_person(serve):
    middle = Agent("Middle", subagents=[Agent("Leaf", tools=[pay]).delegate])
    model = ScriptedModel(
        {
            "Top": [call("Middle", input="Go"), "Done."],
            "Middle": [call("Leaf", input="Go"), "Done."],
            "Leaf": [call("pay"), "Paid."],
        }
    )
    async with serve(Agent("Top", subagents=[middle.delegate]), model=model) as client:
        run = await client.start("Top", "Go", budget=Budget(max_seconds=600))

        async def timers():
            root = [await run.handle.fetch_history()]
            return count(root, "timer_started") - count(root, "timer_canceled")

        async def has_no_timer():
            return await timers() == 0

        [request] = await run.wait()
        await eventually(has_no_timer)
        waited = count([await run.handle.fetch_history()], "timer_started")
        await run.approve(request.id)
        assert (await run.result()).status == "done"
        assert count([await run.handle.fetch_history()], "timer_started") > waited > 0
    assert len(asked(model, "Leaf")) == 2


async def test_the_clock_loses_no_time_when_an_agent_continues_as_new_or_is_parked(serve):
    @tool
    async def work() -> str:
        await asyncio.sleep(0.1)
        return "worked"

    async def seconds_at_start(id):
        history = await client.temporal.get_workflow_handle(id).fetch_history()
        given = history.events[0].workflow_execution_started_event_attributes.input.payloads[0]
        return json.loads(given.data)["checkpoint"]["accounts"].get("seconds", 0)

    model = ScriptedModel({"A": [*[call("work")] * 3, "Done."], "B": [call("work"), "1", "2"]})
    agents = [Agent(name, tools=[work]) for name in "AB"]
    async with serve(*agents, model=model, max_history_events=20) as client:
        continued = await client.start("A", "Go")
        parked = await (await client.spawn("A")).spawn("B", "Go")
        await parked.wait()
        await parked.send("Again")
        await parked.wait()
        await continued.result()
    assert await seconds_at_start(continued.id) >= 0.1
    assert await seconds_at_start(parked.id) >= 0.1


async def test_calls_that_run_one_by_one_keep_their_order_at_a_limit(serve):
    order = []

    @tool
    async def debit() -> None:
        order.append("debit")

    settings = ModelSettings(parallel_tool_calls=False)
    lead = Agent("A", tools=[debit], subagents=[Agent("Ship").delegate], model_settings=settings)
    scripts = {
        "A": [[call("debit"), call("Ship", input="go")], "done"],
        "Ship": lambda _: order.append("ship") or "shipped",
    }
    async with serve(lead, model=ScriptedModel(scripts)) as client:
        run = await client.start("A", "Go.", budget=Budget(max_tool_calls=0))
        assert ((await run.result()).status, order) == ("incomplete", [])
        await run.retry(budget=Budget(max_tool_calls=1))
        assert ((await run.result()).status, order) == ("done", ["debit", "ship"])
