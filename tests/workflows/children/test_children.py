"""Delegates, and the `task` tool."""

import pytest

from batonpass import Agent, ModelError, RunFailed, tool
from batonpass.testing import ScriptedModel, call
from tests.teams import Gates, also_continuing_as_new, asked, statuses_become, tree
from tests.trees import count, histories, replay, results


@tool
def search() -> str:
    return "found"


@also_continuing_as_new
async def test_a_delegate_sees_only_its_input_and_gives_one_result(serve, events, run_id):
    child = Agent("研究员", instructions="Dig.", tools=[search])
    lead = Agent("Lead", instructions="Lead.", subagents=[child.delegate(tool_name="dig")])
    model = ScriptedModel(
        {
            "Lead": [call("dig", input="Why?"), "Done."],
            "研究员": [*[call("search")] * 2, "Because."],
        }
    )
    async with serve(lead, model=model, max_history_events=events) as client:
        result = await (await client.start("Lead", "A secret", id=run_id)).result()
        found = await histories(client, run_id)
        await replay(client, found)
    first = asked(model, "研究员")[0]
    assert (first.instructions, [m.text for m in first.messages]) == ("Dig.", ["Why?"])
    assert [spec.name for spec in first.tools] == ["search"]
    assert results(model.requests[-1]) == [("Because.", False)]
    assert (result.usage.turns, result.usage.tool_calls, result.usage.children) == (5, 2, 1)
    assert bool(count(found, "workflow_execution_continued_as_new")) == (events == 20)


async def test_a_failed_child_is_an_error_result_and_its_usage_counts(serve):
    lead = Agent("Lead", team=[Agent("Flaky", tools=[search]), Agent("Data Analyst")])
    tasks = [call("task", agent=name, prompt="Go") for name in ("Flaky", "Nobody", "Data_Analyst")]
    model = ScriptedModel(
        {
            "Lead": [tasks, "Done."],
            "Flaky": [call("search"), ModelError("no quota")],
            "Data Analyst": ["42"],
        }
    )
    async with serve(lead, model=model) as client:
        result = await (await client.start("Lead", "Go")).result()
    failed, unknown, fine = results(model.requests[-1])
    assert failed[1] and "no quota" in failed[0]
    assert unknown[1] and "'Nobody' is not in the team, which is: Flaky, Data Analyst" in unknown[0]
    assert fine == ("42", False)
    assert tree(result.tasks) == [("Flaky", "failed"), ("Data Analyst", "done")]
    assert (result.status, result.usage.turns, result.usage.tool_calls) == ("done", 4, 1)
    assert result.tasks[0].usage.tokens > 0


async def test_a_binding_can_fail_its_parent_and_a_retry_repeats_no_siblings_work(serve):
    gates, faults, paid = Gates(), [ModelError("no quota")], []

    @tool(needs_approval=True)
    def pay() -> str:
        paid.append(1)
        return "paid"

    async def vital(request):
        await gates.through("vital")
        return faults.pop() if faults else "Fine."

    payer = Agent("Payer", tools=[pay])
    lead = Agent("Lead", subagents=[Agent("Vital").delegate(fail_parent=True), payer.delegate])
    model = ScriptedModel(
        {
            "Lead": [[call("Vital", input="Go"), call("Payer", input="Go")], "Done."],
            "Vital": vital,
            "Payer": [call("pay"), "Paid."],
        }
    )
    async with serve(lead, model=model) as client:
        run = await client.start("Lead", "Go")
        await run.wait()
        gates.open("vital")
        with pytest.raises(RunFailed, match=r"Lead failed in task task-1: Vital failed.*no quota"):
            await run.result()
        assert tree((await run.status()).tasks) == [("Vital", "failed"), ("Payer", "incomplete")]
        await run.retry()
        [request] = await run.wait()
        await run.approve(request.id)
        assert (await run.result()).output == "Done."
    assert (paid, len(asked(model, "Payer"))) == ([1], 2)


async def test_eight_children_run_at_once_and_the_rest_queue_in_order(serve):
    gates, names = Gates(), list("abcdefghij")
    calls = [call("Worker", input=name) for name in names]
    model = ScriptedModel({"Lead": [calls, "Done."], "Worker": gates.line})
    async with serve(Agent("Lead", subagents=[Agent("Worker").delegate]), model=model) as client:
        run = await client.start("Lead", "Go")
        await gates.reached(*names[:8])
        await statuses_become(run, *["running"] * 8, "queued", "queued")
        gates.open("c")
        await statuses_become(run, "running", "running", "done", *["running"] * 6, "queued")
        gates.open(*names)
        await run.result()
    assert results(model.requests[-1]) == [(name, False) for name in names]


async def test_a_serial_agent_takes_its_calls_one_by_one_beside_calls_to_others(serve):
    gates = Gates()
    lead = Agent("Lead", team=[Agent("Writer", serial=True), Agent("Reader")])
    work = {"w1": "Writer", "w2": "Writer", "r1": "Reader", "r2": "Reader"}
    calls = [call("task", agent=agent, prompt=name) for name, agent in work.items()]
    model = ScriptedModel({"Lead": [calls, "Done."], "Writer": gates.line, "Reader": gates.line})
    async with serve(lead, model=model) as client:
        run = await client.start("Lead", "Go")
        await gates.reached("w1", "r1", "r2")
        await statuses_become(run, "running", "queued", "running", "running")
        gates.open("w1")
        await gates.reached("w2")
        await statuses_become(run, "done", "running", "running", "running")
        gates.open(*work)
        await run.result()


async def test_a_serial_agent_that_is_paused_for_continue_as_new_keeps_its_place(serve):
    written = []

    @tool
    def write(what: str) -> str:
        written.append(what)
        return "ok"

    line = lambda request: call("write", what=request.messages[0].text)  # noqa: E731
    calls = [call("Writer", input=name) for name in "abc"]
    model = ScriptedModel({"Lead": [calls, "Done."], "Writer": [line, line, "Written."]})
    lead = Agent("Lead", subagents=[Agent("Writer", serial=True, tools=[write]).delegate])
    async with serve(lead, model=model, max_history_events=20) as client:
        await (await client.start("Lead", "Go")).result()
    assert "".join(written) == "aabbcc"


@also_continuing_as_new
async def test_the_tree_can_be_walked_while_it_runs_and_after_its_end(serve, events):
    @tool(needs_approval=True)
    def pay() -> str:
        return "paid"

    async def walk(run):
        status = await run.status()
        return [(status.agent, status.state)] + [
            each for child in await run.children() for each in await walk(child)
        ]

    middle = Agent("Middle", subagents=[Agent("Leaf", tools=[pay]).delegate])
    model = ScriptedModel(
        {
            "Top": [call("Middle", input="Go"), "Done."],
            "Middle": [call("Leaf", input="Go"), "Done."],
            "Leaf": [call("pay"), "Paid."],
        }
    )
    top, names = Agent("Top", subagents=[middle.delegate]), ["Top", "Middle", "Leaf"]
    async with serve(top, model=model, max_history_events=events) as client:
        run = await client.start("Top", "Go")
        [request] = await run.wait()
        assert await walk(run) == [(name, "suspended") for name in names]
        await run.approve(request.id)
        assert tree((await run.result()).tasks) == [("Middle", "done", [("Leaf", "done")])]
        assert await walk(run) == [(name, "closed") for name in names]


async def test_no_task_of_a_terminated_run_is_shown_as_running(serve):
    gates = Gates()
    model = ScriptedModel({"Lead": [call("Worker", input="a")], "Worker": gates.line})
    async with serve(Agent("Lead", subagents=[Agent("Worker").delegate]), model=model) as client:
        run = await client.start("Lead", "Go")
        await gates.reached("a")
        await run.handle.terminate()
        assert tree((await run.status()).tasks) == [("Worker", "cancelled")]
