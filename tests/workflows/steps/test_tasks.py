"""Bidirectional handoffs, and plans."""

import json

from batonpass import Agent, ModelError, ToolContext, read_artifact, tool, write_artifact
from batonpass.testing import ScriptedModel, call
from batonpass.types import Artifact
from tests.teams import Gates, also_continuing_as_new, asked, heard, statuses_become, tree
from tests.trees import results

ARTIFACTS = [read_artifact, write_artifact]


def back(text, complete=True, **more):
    return call("return_to_delegator", input=text, is_task_complete=complete, **more)


def write(name, content, **more):
    return call("write_artifact", name=name, content=content, **more)


@also_continuing_as_new
async def test_an_executor_asks_back_and_is_resumed_with_its_own_transcript(serve, events):
    gates = Gates()

    async def reply(request):
        await gates.through("reply")
        return call("handoff_to_Writer", input="Formal", task_id="task-1")

    lead = Agent(
        "Lead", tools=ARTIFACTS, subagents=[Agent("Writer", tools=ARTIFACTS).bidirectional]
    )
    model = ScriptedModel(
        {
            "Lead": [
                call("handoff_to_Writer", input="Write", artifacts=["brief"]),
                reply,
                call("handoff_to_Writer", input="Shorter", task_id="task-1"),
                call("read_artifact", name="draft", version=1),
                "Done.",
            ],
            "Writer": [
                write("draft", "Hi"),
                back("Which tone?", complete=False),
                write("draft", "Dear Sir"),
                "Written.",
                back("Cut."),
            ],
        }
    )
    async with serve(lead, model=model, max_history_events=events) as client:
        run = await client.start("Lead", "Go", artifacts={"brief": "A letter", "other": "Secret"})
        await gates.reached("reply")
        [task] = (await run.status()).tasks
        gates.open("reply")
        result = await run.result()
    assert (task.status, task.output, task.artifacts) == ("asking", "Which tone?", ["draft"])
    assert (task.id, task.delegator, task.executor) == ("task-1", "Lead", "Writer")
    assert heard(asked(model, "Writer")[-1]) == [
        "Write\n\nArtifact brief (text, version 1):\nA letter",
        "Formal",
        "Shorter",
    ]
    question, answer, revision, draft = (text for text, _ in results(model.requests[-1]))
    assert "not complete" in question and "Which tone?" in question
    assert answer == (
        "Task task-1, from Writer: complete.\n\nWritten.\n\n"
        "Artifacts: draft (text, version 2, by Writer)"
    )
    assert "Cut." in revision and draft == "Hi"
    assert (tree(result.tasks), result.usage.turns) == ([("Writer", "done")], 10)
    assert [(a.name, a.version, a.made_by, a.task_id) for a in result.artifacts] == [
        ("brief", 1, None, None),
        ("other", 1, None, None),
        ("draft", 1, "Writer", "task-1"),
        ("draft", 2, "Writer", "task-1"),
    ]


async def test_artifacts_of_every_type_go_down_and_come_back_unchanged(serve):
    values = {"t": "é\r\n", "c": "x = 1", "j": {"a": [1, None]}, "b": bytes(range(256))}
    given = [Artifact.of(n, v, "code" if n == "c" else None) for n, v in values.items()]

    @tool
    def copy(ctx: ToolContext) -> list[str]:
        for name, artifact in list(ctx.artifacts.items()):
            ctx.artifacts.write(f"{name}2", artifact.value, artifact.type)
        ctx.artifacts.write("scrap", "not for the delegator")
        return [ctx.task_id, *ctx.path]

    lead = Agent("Lead", subagents=[Agent("Copier", tools=[copy]).bidirectional])
    model = ScriptedModel(
        {
            "Lead": [call("handoff_to_Copier", input="Go", task_id="x", artifacts=[*values]), "."],
            "Copier": [
                call("copy"),
                back("Done", artifacts=["nothing"]),
                back("Done", artifacts=[f"{name}2" for name in values]),
            ],
        }
    )
    async with serve(lead, model=model) as client:
        result = await (await client.start("Lead", "Go", artifacts=given)).result()
    assert [(a.type, a.value) for a in result.artifacts[4:]] == [(a.type, a.value) for a in given]
    assert [a.value for a in given] == list(values.values())
    context, missing = results(asked(model, "Copier")[-1])
    assert context == ('["x","Lead","Copier"]', False)
    assert missing[1] and "no artifact named nothing" in missing[0]


@also_continuing_as_new
async def test_parallel_tasks_that_write_one_name_each_pass_their_own_version_on(serve, events):
    writer, editor = Agent("Writer", tools=ARTIFACTS), Agent("Editor")
    calls = [
        call("handoff_to_Writer", input=name, task_id=name, return_to_agent="Editor")
        for name in ("red", "blue")
    ]
    model = ScriptedModel(
        {
            "Lead": [calls, "Done."],
            "Writer": [lambda request: write("draft", request.messages[0].text * 2), "Written."],
            "Editor": [lambda request: f"Edited {request.messages[0].text.splitlines()[-1]}"],
        }
    )
    lead = Agent("Lead", subagents=[writer.bidirectional, editor.bidirectional])
    async with serve(lead, model=model, max_history_events=events) as client:
        result = await (await client.start("Lead", "Go")).result()
    assert sorted(a.value for a in result.artifacts) == ["blueblue", "redred"]
    assert [a.version for a in result.artifacts] == [1, 2]
    assert results(model.requests[-1]) == [
        ("Task red, from Editor: complete.\n\nEdited redred", False),
        ("Task blue, from Editor: complete.\n\nEdited blueblue", False),
    ]
    assert "Written." in asked(model, "Editor")[0].messages[0].text


@also_continuing_as_new
async def test_a_task_can_return_up_the_chain_past_its_delegator(serve, events):
    leaf = Agent("Leaf", tools=ARTIFACTS)
    middle = Agent("Middle", subagents=[leaf.bidirectional])
    model = ScriptedModel(
        {
            "Top": [call("handoff_to_Middle", input="Go"), "Done."],
            "Middle": [
                call("handoff_to_Leaf", input="Go", return_to_agent="Top"),
                call("handoff_to_Leaf", input="Yes", task_id="task-1.1"),
            ],
            "Leaf": [back("Sure?", complete=False), write("report", "R"), "From the leaf."],
        }
    )
    top = Agent("Top", subagents=[middle.bidirectional])
    async with serve(top, model=model, max_history_events=events) as client:
        result = await (await client.start("Top", "Go")).result()
    [(text, _)] = results(model.requests[-1])
    assert "From the leaf." in text and "report (text, version 1, by Leaf)" in text
    assert tree(result.tasks) == [("Middle", "done", [("Leaf", "done")])]
    assert len(asked(model, "Middle")) == 2


async def test_a_handoff_that_cannot_be_made_is_an_error_result_and_starts_nothing(serve):
    stranger = Agent("Stranger")
    writer = Agent("Writer", subagents=[stranger.delegate])
    calls = [
        call("handoff_to_Writer", input="Go", return_to_agent="Stranger"),
        call("handoff_to_Writer", input="Go", artifacts=["draft"]),
        call("handoff_to_Writer", input=" "),
        call("handoff_to_Writer", input="Go", task_id="t"),
        call("handoff_to_Writer", input="Go", task_id="t"),
        back("I am the root"),
    ]
    model = ScriptedModel({"Lead": [calls, "Done."], "Writer": ["Written."]})
    lead = Agent("Lead", subagents=[writer.bidirectional, Agent("Editor").delegate])
    async with serve(lead, model=model) as client:
        result = await (await client.start("Lead", "Go")).result()
    errors = [text for text, is_error in results(model.requests[-1]) if is_error]
    causes = [
        "return_to_agent must be one of: Lead, Editor",
        "no artifact named draft",
        "must not be empty",
        "already working on task t",
        "no tool named 'return_to_delegator'",
    ]
    assert all(cause in error for cause, error in zip(causes, errors, strict=True))
    assert len(result.tasks) == 1


def plan(**dependencies):
    tasks = [
        {"id": id, "agent": "Worker", "prompt": id, "depends_on": list(needs)}
        for id, needs in dependencies.items()
    ]
    return call("plan", tasks=tasks)


def outcomes(text):
    return {each["id"]: each["status"] for each in json.loads(text)}


PLANNER = Agent("Planner", team=[Agent("Worker", tools=ARTIFACTS)], planner=True)


async def test_a_planned_task_starts_as_soon_as_its_own_dependencies_are_done(serve):
    gates = Gates()
    model = ScriptedModel({"Planner": [plan(d="bc", a="", b="", c="a"), "."], "Worker": gates.line})
    async with serve(PLANNER, model=model) as client:
        run = await client.start("Planner", "Go")
        await statuses_become(run, "queued", "running", "running", "queued")
        gates.open("a", "c")
        await statuses_become(run, "queued", "done", "running", "done")
        gates.open("b", "d")
        await run.result()
    assert heard(asked(model, "Worker")[-1]) == [
        "d\n\nResult of b (Worker):\nb\n\nResult of c (Worker):\nc"
    ]


@also_continuing_as_new
async def test_a_failed_task_skips_only_its_dependants_and_the_planner_plans_again(serve, events):
    faults = [ModelError("no quota")]

    def work(request):
        return faults.pop() if request.messages[0].text == "a" and faults else "ok"

    plans = [plan(a="b", b="a"), plan(a="", b="a", c="bd", d=""), plan(a="")]
    model = ScriptedModel({"Planner": [*plans, "Done."], "Worker": work})
    async with serve(PLANNER, model=model, max_history_events=events) as client:
        result = await (await client.start("Planner", "Go")).result()
    cyclic, first, second = results(model.requests[-1])
    assert cyclic[1] and "the plan has a cycle: a -> b -> a" in cyclic[0]
    assert outcomes(first[0]) == {"a": "failed", "b": "skipped", "c": "skipped", "d": "done"}
    assert first[1] and "no quota" in first[0]
    assert (outcomes(second[0]), second[1]) == ({"a": "done"}, False)
    assert (len(result.tasks), result.usage.children) == (5, 3)
