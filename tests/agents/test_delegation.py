"""What the tools of bindings and teams show a model, and what they accept from it."""

import pytest

from batonpass import (
    Agent,
    Plugin,
    RunContext,
    ToolContext,
    ToolError,
    read_artifact,
    write_artifact,
)
from batonpass.agents.action import Held
from batonpass.agents.context import Artifacts
from batonpass.types import Artifact
from batonpass.types.base import explain
from batonpass.types.caller import Caller

B, C = Agent("B"), Agent("C")


async def offer(agent, chain=(), has_artifacts=False):
    runtime = Plugin([agent])._check()
    caller = Caller(agent="A", run_id="r", chain=chain, mode="bidirectional" if chain else None)
    loaded, ctx = runtime.agent("A"), runtime.context(caller)
    actions = await loaded.offer(caller, ctx)
    specs = loaded.specs(actions, ctx, Held(artifacts=has_artifacts))
    return actions, {spec.name: spec.parameters for spec in specs}


async def step(agent, tool, /, **arguments):
    actions, _ = await offer(agent, ["Top"])
    return actions[tool].step(actions[tool].parse(arguments), RunContext(path=["Top", "A"]))


async def test_return_to_agent_is_offered_only_where_there_is_a_choice():
    _, alone = await offer(Agent("A", subagents=[B.bidirectional]))
    assert list(alone["handoff_to_B"]["properties"]) == ["input", "task_id"]
    _, several = await offer(Agent("A", subagents=[B.bidirectional, C.delegate]), ["Top"])
    assert several["handoff_to_B"]["properties"]["return_to_agent"]["enum"] == ["A", "Top", "C"]


@pytest.mark.parametrize(
    ("tools", "has_artifacts", "is_offered"),
    [([], False, False), ([], True, True), ([write_artifact], False, True)],
)
async def test_artifacts_are_offered_only_where_there_can_be_some(tools, has_artifacts, is_offered):
    agent = Agent("A", tools=tools, subagents=[B.bidirectional])
    _, schemas = await offer(agent, ["Top"], has_artifacts)
    for name in ("handoff_to_B", "return_to_delegator"):
        assert ("artifacts" in schemas[name]["properties"]) is is_offered


async def test_a_team_is_an_enum_and_a_team_of_one_needs_no_name():
    _, schemas = await offer(Agent("A", team=[B, C], planner=True))
    for schema in (schemas["task"], schemas["plan"]["properties"]["tasks"]["items"]):
        assert schema["properties"]["agent"]["enum"] == ["B", "C"]
        assert "agent" in schema["required"]

    alone = Agent("A", team=[B])
    assert list((await offer(alone))[1]["task"]["properties"]) == ["prompt"]
    for named in ({}, {"agent": "B"}):
        assert (await step(alone, "task", prompt="Go", **named)).assignments[0].agent == "B"


async def test_the_parameters_of_other_libraries_are_accepted():
    agent = Agent("A", subagents=[B.handoff, C.bidirectional])
    usual = {"input": "Go", "task_id": "t", "is_task_complete": False}
    assert (await step(agent, "handoff_to_B", **usual)).input == "Go"
    assert (await step(agent, "handoff_to_B")).input is None
    assert (await step(agent, "handoff_to_C", **usual)).assignments[0].task_id == "t"
    assert (await step(agent, "return_to_delegator", **usual)).status == "asking"
    assert (await step(agent, "return_to_delegator", input="Done")).status == "done"


@pytest.mark.parametrize(
    ("tool", "arguments", "remedy"),
    [
        ("handoff_to_B", {"query": "Go"}, "Add the parameter input. There is no parameter query"),
        ("handoff_to_B", {"input": " "}, "Write what the agent is to do"),
        ("handoff_to_B", {"input": "Go", "return_to_agent": "You"}, "Call again without it"),
        ("task", {"prompt": "Go"}, "which is: B, C. Set agent to one of these"),
        ("plan", {"tasks": [{"agent": "B", "prompt": "Go"}]}, "tasks.0: Add the parameter id"),
    ],
)
async def test_an_error_says_how_to_correct_the_call(tool, arguments, remedy):
    agent = Agent("A", subagents=[B.bidirectional], team=[B, C], planner=True)
    with pytest.raises(ValueError) as caught:
        await step(agent, tool, **arguments)
    assert remedy in explain(caught.value)


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ({"name": "drft"}, "The artifacts are: draft"),
        ({"name": "draft", "version": 9}, "Omit version"),
        ({"name": "draft", "start": 9}, "only 4 characters. Omit start"),
    ],
)
def test_a_failed_read_of_an_artifact_says_what_would_work(arguments, remedy):
    ctx = ToolContext(artifacts=Artifacts([Artifact.of("draft", "Text")]))
    with pytest.raises(ToolError, match=remedy):
        read_artifact(ctx=ctx, **arguments)


async def test_a_json_artifact_may_be_written_as_an_object():
    action, ctx = write_artifact._action, ToolContext()
    await action.run(action.parse({"name": "n", "content": {"a": 1}, "type": "json"}), ctx)
    assert ctx.artifacts["n"].value == {"a": 1}
