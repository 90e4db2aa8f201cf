"""Editing an agent cannot break a run in flight."""

import pytest

from batonpass import Agent, Budget, ModelSettings, RunFailed, tool
from batonpass.testing import ScriptedModel, call
from tests.trees import count, histories, replay, results
from tests.waiting import eventually, requests


def paying(ran, label="old", **options):
    @tool(**{"needs_approval": True, **options})
    def pay(amount: float) -> str:
        ran.append((label, amount))
        return "paid"

    return pay


async def suspended(serve, agent, model):
    async with serve(agent, model=model) as client:
        run = await client.start(agent.name, "go")
        [request] = await requests(run, 1)
    await run.handle.signal("answer", {"id": request.id, "ok": True})
    return run


async def test_a_suspended_tree_goes_on_with_todays_code(serve):
    ran = []

    @tool
    def audit() -> str:
        return "audited"

    scripts = {
        "Top": [call("Child", input="go"), call("New", input="go"), "Done."],
        "Child": [call("pay", amount=5), call("audit"), "Paid."],
        "New": ["Hello."],
    }
    old = Agent("Top", subagents=[Agent("Child", tools=[paying(ran)]), Agent("Gone")])
    run = await suspended(serve, old, ScriptedModel(scripts))

    child = Agent(
        "Child",
        instructions="Be brief.",
        tools=[audit, paying(ran, "new", idempotent=True, timeout=5)],
        model_settings=ModelSettings(parallel_tool_calls=False, max_attempts=2),
        budget=Budget(max_turns=9, max_seconds=100),
    )
    new = Agent("Top", subagents=[Agent("New"), child], budget=Budget(max_tokens=10**6))
    model = ScriptedModel(scripts, name="scripted:newer")
    async with serve(new, model=model) as client:
        assert (await run.result()).output == "Done."
        found = await histories(client, run.id)
        await replay(client, found)
    assert ran == [("new", 5)]
    assert model.requests[0].instructions == "Be brief."
    assert count(found, "workflow_task_failed") == 0


async def test_a_call_whose_tool_is_gone_or_has_changed_becomes_an_error_result(serve):
    ran, model = [], ScriptedModel({"A": [call("pay", amount=5), "Sorry."]})

    @tool(name="pay", needs_approval=True)
    def in_cents(cents: int) -> str:
        ran.append(cents)

    for tools, cause in [([], "no longer has the tool pay"), ([in_cents], "cents: Field required")]:
        run = await suspended(serve, Agent("A", tools=[paying(ran)]), model)
        async with serve(Agent("A", tools=tools), model=model, deploy_grace=0):
            await run.result()
        [(text, is_error)] = results(model.requests[-1])
        assert is_error and text.startswith("This call did not run.") and cause in text
    assert ran == []


async def test_a_worker_that_does_not_know_a_tool_leaves_it_to_another(serve):
    ran, model = [], ScriptedModel({"A": [call("pay", amount=5), "Done."]})
    new = Agent("A", tools=[paying(ran)])
    run = await suspended(serve, new, model)

    async def declined():
        pending = (await run.handle.describe()).raw_description.pending_activities
        return any("no longer has" in each.last_failure.message for each in pending)

    async with serve(Agent("A"), model=model, deploy_grace=30):
        await eventually(declined)
        async with serve(new, model=model):
            await run.result()
    assert (ran, results(model.requests[-1])) == ([("old", 5)], [("paid", False)])


async def test_a_worker_that_does_not_know_an_agent_leaves_it_to_another(serve):
    model = ScriptedModel({"New": ["Hello."]})
    async with serve(Agent("Old"), model=model, deploy_grace=30) as client:
        run = await client.start("New", "go")

        async def declined():
            pending = (await run.handle.describe()).raw_description.pending_activities
            return any(each.attempt > 1 for each in pending)

        await eventually(declined)
        async with serve(Agent("New"), model=model):
            assert (await run.result()).output == "Hello."


async def test_a_run_whose_agent_is_gone_fails_and_can_be_retried_once_it_is_back(serve):
    ran, model = [], ScriptedModel({"A": [call("pay", amount=5), "Done."]})
    agent = Agent("A", tools=[paying(ran)])
    run = await suspended(serve, agent, model)
    async with serve(Agent("Renamed"), model=model, deploy_grace=0):
        with pytest.raises(RunFailed, match="no agent named 'A'"):
            await run.result()
    async with serve(agent, model=model):
        await run.retry()
        await run.result()
    assert ran == [("old", 5)]


async def test_a_tool_that_has_come_to_need_approval_asks_before_it_runs(serve):
    ran = []

    @tool(needs_approval=True)
    def first() -> str:
        return "ok"

    def agent(needs_approval):
        settings = ModelSettings(parallel_tool_calls=False)
        tools = [first, paying(ran, needs_approval=needs_approval)]
        return Agent("A", tools=tools, model_settings=settings)

    model = ScriptedModel({"A": [[call("first"), call("pay", amount=5)], "Done."]})
    run = await suspended(serve, agent(False), model)
    [answered] = await run.pending()
    async with serve(agent(True), model=model):
        [request] = await run.wait(besides=[answered.id])
        assert (request.tool, ran) == ("pay", [])
        await run.approve(request.id)
        assert (await run.result()).usage.tool_calls == 2
    assert ran == [("old", 5)]
