"""History holds a large call's arguments only where they are needed, and nobody can tell."""

import json

import pytest

from batonpass import Agent, ToolContext, tool
from batonpass.testing import ScriptedModel, call
from batonpass.types.tool_calls import ToolInput
from tests.trees import histories
from tests.workflows.states import yes

NOTE = "x" * 1000 + "MARK"


def team(in_child, seen):
    @tool(needs_approval=True)
    def pay(note: str, ctx: ToolContext) -> str:
        seen.append((note, ctx.approval))
        return "paid"

    def after_the_call(request):
        return json.loads(request.messages[1].calls[0].arguments)["note"][-6:].lower()

    model = ScriptedModel(
        {
            "Top": [call("Leaf", input="go"), "Done."],
            "Leaf": [call("pay", note=NOTE), after_the_call],
        }
    )
    leaf = Agent("Leaf", tools=[pay], model=model)
    return Agent("Top", subagents=[leaf.delegate], model=model) if in_child else leaf


@pytest.mark.parametrize(("in_child", "copies"), [(False, 5), (True, 7)])
async def test_an_approved_calls_arguments_stand_in_history_only_a_few_times(
    serve, monkeypatch, in_child, copies
):
    # The worker has kept the reply that the second turn's input leaves out, and must not ask.
    monkeypatch.delattr("batonpass.activities.context.cache._query")
    top = team(in_child, seen := [])
    async with serve(top) as client:
        run = await client.start(top.name, "go")
        [request] = await run.wait()
        decision = (await run.approve(request.id)).decision
        result = await run.result()
        events = [event async for event in run.events()]
        found = await histories(client, run.id)

    assert (decision.request, decision.arguments) == (request, {"note": NOTE})
    assert seen == [(NOTE, decision)]
    assert result.decisions == [decision]
    assert [event.decision for event in events if event.type == "decision"] == [decision]
    first, second = (e for e in events if e.type == "turn_ended" and e.agent == "Leaf")
    assert (json.loads(first.calls[0].arguments), second.text) == ({"note": NOTE}, "xxmark")
    stored = (event.SerializeToString() for history in found for event in history.events)
    assert sum(event.count(b"MARK") for event in stored) == copies


@pytest.mark.parametrize("in_child", [False, True])
async def test_an_edit_of_large_arguments_keeps_both_the_old_and_the_new(serve, in_child):
    top = team(in_child, seen := [])
    async with serve(top) as client:
        run = await client.start(top.name, "go")
        [request] = await run.wait()
        decision = (await run.approve(request.id, arguments={"note": "short"})).decision
        await run.result()
        assert [e.decision async for e in run.events() if e.type == "decision"] == [decision]
    assert (decision.request.arguments, decision.arguments) == ({"note": NOTE}, {"note": "short"})
    assert seen == [("short", decision)]


def test_a_yes_to_no_arguments_is_never_restored_as_a_yes_to_the_calls():
    decisions = [yes(), yes(note=NOTE)]
    caller = {"agent": "A", "run_id": "r"}
    whole = ToolInput(
        caller=caller, tool="pay", key="k", arguments={"note": NOTE}, decisions=decisions
    )
    sent = whole.brief().encode()
    assert sent.count(b"MARK") == 1
    assert ToolInput.model_validate_json(sent) == whole
