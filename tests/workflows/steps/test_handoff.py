from batonpass import Agent, Budget, tool
from batonpass.testing import ScriptedModel, call
from tests.teams import also_continuing_as_new, heard
from tests.trees import results


@tool
def note() -> str:
    return "noted"


@tool
def forecast() -> str:
    return "rain"


@also_continuing_as_new
async def test_the_first_handoff_wins_and_its_target_goes_on_as_itself(serve, events):
    theirs = ScriptedModel({"Weather Expert": [call("forecast"), "Rain."]}, name="test:theirs")
    first_turn = [call("handoff_to_Weather_Expert"), call("note"), call("handoff_to_Other")]
    ours = ScriptedModel({"Triage": [first_turn]}, name="test:ours")
    expert = Agent("Weather Expert", instructions="Forecast.", tools=[forecast], model=theirs)
    triage = Agent(
        "Triage",
        instructions="Route.",
        tools=[note],
        subagents=[expert.handoff, Agent("Other").handoff],
        model=ours,
    )
    async with serve(triage, max_history_events=events) as client:
        result = await (await client.start("Triage", "Umbrella?")).result()
    assert (result.output, result.last_agent, result.tasks) == ("Rain.", "Weather Expert", [])
    request = theirs.requests[0]
    assert (request.instructions, heard(request)) == ("Forecast.", ["Umbrella?"])
    assert [spec.name for spec in request.tools] == ["forecast"]
    won, noted, lost = results(request)
    assert (won, noted) == (("Weather Expert now has the conversation.", False), ("noted", False))
    assert lost[1] and "handoff_to_Weather_Expert came first" in lost[0]


def rally(**budgets):
    ping, pong = (Agent(name, budget=budgets.get(name, Budget())) for name in ("Ping", "Pong"))
    ping.subagents.append(pong.handoff)
    pong.subagents.append(ping.handoff)
    hit = lambda request: call(request.tools[0].name)  # noqa: E731
    return ping, ScriptedModel({"Ping": hit, "Pong": hit})


async def test_an_endless_rally_ends_at_the_default_number_of_turns_each(serve, monkeypatch):
    monkeypatch.setattr("batonpass.workflows.budget.rules.DEFAULT_TURNS", 3)
    ping, model = rally()
    async with serve(ping, model=model) as client:
        result = await (await client.start("Ping", "Go")).result()
    assert (result.status, result.usage.turns) == ("incomplete", 6)
    assert result.reason == "Ping reached its limit of max_turns=3"


async def test_a_handoff_resets_no_counter_and_the_targets_budget_applies_on_top(serve):
    ping, model = rally(Ping=Budget(max_turns=9), Pong=Budget(max_turns=4))
    async with serve(ping, model=model) as client:
        theirs = await (await client.start("Ping", "Go")).result()
        ours = await (await client.start("Ping", "Go", budget=Budget(max_turns=3))).result()
    assert (theirs.limit.agent, theirs.usage.turns) == ("Pong", 1 + 4)
    assert (ours.limit.agent, ours.usage.turns) == ("Ping", 3)
