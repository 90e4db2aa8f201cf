"""The handoff tools, as prompts for other agent libraries call them."""

from batonpass import Agent, write_artifact
from batonpass.testing import ScriptedModel, call
from tests.teams import also_continuing_as_new, asked, heard, tree
from tests.trees import histories, replay, results


async def test_every_handoff_tool_takes_input_task_id_and_is_task_complete(serve):
    extras = {"task_id": "memo", "is_task_complete": True}
    editor = Agent("Editor", subagents=[Agent("Writer").bidirectional])
    model = ScriptedModel(
        {
            "Desk": [call("handoff_to_Editor", input="Keep it short.", **extras)],
            "Editor": [call("handoff_to_Writer", input="Write a memo.", **extras), "Sent."],
            "Writer": [call("return_to_delegator", input="A memo.", **extras)],
        }
    )
    async with serve(Agent("Desk", subagents=[editor.handoff]), model=model) as client:
        result = await (await client.start("Desk", "Go.")).result()
    [task] = result.tasks
    assert (result.last_agent, task.id, task.output) == ("Editor", "memo", "A memo.")
    assert results(asked(model, "Editor")[0]) == [
        ("Editor now has the conversation.\n\nDesk says: Keep it short.", False)
    ]


@also_continuing_as_new
async def test_artifacts_follow_a_task_id_unless_the_delegator_names_some(serve, events):
    def writes(text):
        return [call("write_artifact", name="memo", content=text), "Saved."]

    def hand(agent, task_id, **more):
        return call(f"handoff_to_{agent}", input="Your turn.", task_id=task_id, **more)

    scripts = {
        "Writer": [*writes("first draft"), "Agreed."],
        "Editor": writes("second draft"),
        "Stranger": ["Nothing here."],
        "Lawyer": ["Legal."],
    }
    executors = [Agent(name, tools=[write_artifact]).bidirectional for name in scripts]
    scripts["Lead"] = [
        hand("Writer", "t"),
        hand("Editor", "t"),
        hand("Stranger", "another"),
        hand("Lawyer", "t", artifacts=["terms"]),
        hand("Writer", "t"),
        "Done.",
    ]
    model = ScriptedModel(scripts)
    lead = Agent("Lead", subagents=executors)
    async with serve(lead, model=model, max_history_events=events) as client:
        run = await client.start("Lead", "Go.", artifacts={"terms": "small print"})
        result = await run.result()
        await replay(client, await histories(client, run.id))

    def last_shown(agent):
        text = heard(asked(model, agent)[-1])[-1]
        return [each for each in ("first draft", "second draft", "small print") if each in text]

    assert tree(result.tasks) == [(each.agent.name, "done") for each in executors]
    assert last_shown("Editor") == ["first draft"]
    assert last_shown("Stranger") == []
    assert last_shown("Lawyer") == ["small print"]
    assert last_shown("Writer") == ["second draft", "small print"]


async def test_artifacts_follow_a_task_id_down_a_chain(serve):
    editor = Agent("Editor", subagents=[Agent("Writer").bidirectional])
    model = ScriptedModel(
        {
            "Lead": [call("handoff_to_Editor", input="Go.", task_id="t", artifacts=["terms"]), "."],
            "Editor": [call("handoff_to_Writer", input="Go.", task_id="t"), "."],
            "Writer": ["."],
        }
    )
    async with serve(Agent("Lead", subagents=[editor.bidirectional]), model=model) as client:
        await (await client.start("Lead", "Go.", artifacts={"terms": "small print"})).result()
    assert "small print" in heard(asked(model, "Writer")[0])[0]


async def test_agents_whose_names_differ_only_outside_ascii_are_each_reached(serve):
    names = ["天气Agent", "翻译Agent"]

    def call_each(request):
        return [call(spec.name, input="Who are you?") for spec in request.tools]

    model = ScriptedModel({"Lead": [call_each, "Done."]} | {name: [name] for name in names})
    lead = Agent("Lead", subagents=[Agent(name).delegate for name in names])
    async with serve(lead, model=model) as client:
        result = await (await client.start("Lead", "Go.")).result()
    assert [task.output for task in result.tasks] == names
