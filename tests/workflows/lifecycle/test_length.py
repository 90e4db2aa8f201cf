"""A run's length is not limited by Temporal's limits."""

from collections import Counter
from contextlib import AsyncExitStack
from datetime import timedelta

import pytest

from batonpass import Agent, Budget, Plugin, Refused, RunFailed, ToolContext, read_artifact, tool
from batonpass.testing import ScriptedModel, call
from batonpass.worker.serving import serving
from tests.trees import count, histories, replay, results, size
from tests.waiting import requests


@tool
async def page(n: int, size: int = 4096) -> str:
    return f"{n}:".ljust(size, "x")


def reader(turns, size=4096):
    def script(request):
        read = [text for text, _ in results(request)]
        assert read == [f"{n}:".ljust(size, "x") for n in range(len(read))]
        return call("page", n=len(read), size=size) if len(read) < turns else "Read."

    return ScriptedModel({"A": script})


READER = Agent("A", tools=[page], budget=Budget(max_turns=1000))


@pytest.mark.slow
async def test_200_turns_across_three_workers_leave_under_3_mb_and_need_no_store(app):
    client, models = await app.client(), [reader(200) for _ in range(3)]
    async with AsyncExitStack() as stack:
        for model in models:
            plugin = Plugin([READER], model=model, store=app.env["BATONPASS_STORE"])
            # Eager activities would all stay on the worker that has the workflow.
            await stack.enter_async_context(
                serving(await app.client(), plugin, disable_eager_activity_execution=True)
            )
        run = await client.start("A", "Read")
        assert (await run.result()).usage.turns == 201
    assert all(model.requests for model in models)
    assert size(await histories(client, run.id)) < 3_000_000
    assert (await client.store.blobs.prune(set(), timedelta(0), dry_run=True)).count == 0


async def test_a_run_finishes_with_the_workflow_and_transcript_caches_off(app):
    client = await app.client()
    options = {"store": app.env["BATONPASS_STORE"], "cache_bytes": 0, "max_history_events": 60}
    plugin = Plugin([READER], model=reader(12, 30_000), **options)
    async with serving(client, plugin, max_cached_workflows=0):
        assert (await (await client.start("A", "Read")).result()).output == "Read."


async def test_a_long_log_is_carried_by_reference_when_the_run_continues_as_new(serve):
    async with serve(READER, model=reader(30, 40_000), max_history_events=60) as client:
        run = await client.start("A", "Read")
        assert (await run.result()).usage.tool_calls == 30
        found = await histories(client, run.id)
        await replay(client, found)
        checkpoint = await run.handle.query("checkpoint")
    assert len(found) > 4
    assert len(checkpoint["log"]["sealed"]) == len(found) - 1
    assert all(history.events[0].ByteSize() < 100_000 for history in found)


async def test_continuing_as_new_loses_no_request_decision_message_task_or_usage(serve):
    ran = Counter()

    @tool(needs_approval=True)
    async def pay(n: int, ctx: ToolContext) -> str:
        ran[n] += 1
        ctx.artifacts.write("receipt", str(n))
        return "paid"

    def pays(request):
        n = int(request.messages[0].text)
        return "Paid." if results(request) else call("pay", n=n)

    payer = Agent("Payer", tools=[pay])
    middle = Agent("Middle", subagents=[payer.delegate])
    top = Agent("Top", tools=[pay], subagents=[middle.delegate], budget=Budget(max_turns=40))
    model = ScriptedModel(
        {
            "Top": [[call("pay", n=0), call("Middle", input="go")], "Done."],
            "Middle": [[call("Payer", input=str(n)) for n in (1, 2, 3)], "Done."],
            "Payer": pays,
        }
    )
    async with serve(top, model=model, max_history_events=20) as client:
        run = await client.start("Top", "go")
        pending = await requests(run, 4)
        for number, request in enumerate(pending):
            await run.send(f"note {number}")
            await run.send(f"note {number} again", id="once")
            assert {r.id for r in await run.pending()} == {r.id for r in pending[number:]}
            await run.approve(request.id, by="ops")
        result = await run.result()
        found = await histories(client, run.id)
        await replay(client, found)
    assert count(found, "workflow_execution_continued_as_new") >= 3
    assert ran == dict.fromkeys(range(4), 1)
    assert [d.request.id for d in result.decisions] == [r.id for r in pending]
    assert (result.usage.turns, result.usage.tool_calls, result.usage.children) == (10, 4, 4)
    assert len(model.requests) == 10
    assert sorted(a.value for a in result.artifacts) == ["0", "1", "2", "3"]
    assert [task.status for task in result.tasks[0].tasks] == ["done"] * 3
    notes = [m.text for m in model.requests[-1].messages if m.role == "user"]
    assert notes == ["go", "note 0", "note 0 again", "note 1", "note 2", "note 3"]


BIG = 20_000_000


@pytest.mark.slow
async def test_a_20_mb_result_is_capped_for_the_model_and_kept_whole_through_a_checkpoint(serve):
    ran = []

    @tool
    def dump() -> str:
        ran.append(1)
        return "d" * (BIG - 3) + "end"

    child = Agent("Child", tools=[dump, read_artifact])
    model = ScriptedModel(
        {
            "A": [call("Child", input="go"), "Done."],
            "Child": [call("dump"), call("read_artifact", name="dump-1.1", start=BIG - 3), "Done."],
        }
    )
    async with serve(Agent("A", subagents=[child]), model=model, max_history_events=20) as client:
        run = await client.start("A", "go")
        result = await run.result()
        assert size(await histories(client, run.id)) < 1_000_000
    (shown, _), (end, _) = results(model.requests[-2])
    assert len(shown) < 50_200 and "The whole is the artifact dump-1.1" in shown
    assert (ran, end, len(result.artifact("dump-1.1").value)) == ([1], "end", BIG)


@pytest.mark.slow
async def test_a_20_mb_input_and_artifact_work_and_more_than_the_limit_is_refused(serve):
    @tool
    def measure(ctx: ToolContext) -> dict[str, int]:
        return {name: len(artifact.value) for name, artifact in ctx.artifacts.items()}

    @tool
    def flood() -> str:
        return "x" * 40_000_000

    model = ScriptedModel({"A": [call("measure"), "Done."], "B": [call("flood"), "Done."]})
    async with serve(Agent("A", tools=[measure]), Agent("B", tools=[flood]), model=model) as client:
        await (await client.start("A", "i" * BIG)).result()
        assert results(model.requests[-1]) == [(f'{{"input":{BIG}}}', False)]
        await (await client.start("A", "go", artifacts={"scan": b"\xff" * BIG})).result()
        assert results(model.requests[-1]) == [(f'{{"scan":{BIG}}}', False)]
        await (await client.start("B", "go")).result()
        assert results(model.requests[-1]) == [
            ("The call ran, but its result is over 32 MiB.", True)
        ]
        with pytest.raises(Refused, match="at most 32 MiB"):
            await client.start("A", "i" * 40_000_000)


@pytest.mark.slow
async def test_a_checkpoint_cannot_outgrow_the_limit_and_leave_the_run_stuck(serve):
    @tool
    def dump(keep: bool, ctx: ToolContext) -> str:
        if keep:
            ctx.artifacts.write("dump", "d" * 23_000_000)
        return "" if keep else "d" * 26_000_000

    def script(request):
        keep = request.messages[0].text == "keep"
        return "Done." if results(request) else [call("dump", keep=keep)] * (2 + keep)

    model = ScriptedModel({"A": script})
    async with serve(Agent("A", tools=[dump]), model=model) as client:
        assert len((await (await client.start("A", "cut")).result()).artifacts) == 1
        assert sum("too large already" in text for text, _ in results(model.requests[-1])) == 1
        with pytest.raises(RunFailed, match="take over 64 MiB"):
            await (await client.start("A", "keep")).result()


@pytest.mark.slow
async def test_500_tool_calls_of_9_kb_in_one_turn(serve):
    ran = Counter()

    @tool
    async def echo(n: int, padding: str) -> int:
        ran[n] += 1
        return n

    calls = [call("echo", n=n, padding="p" * 9000) for n in range(500)]
    model = ScriptedModel({"A": [calls, "Done."]})
    async with serve(Agent("A", tools=[echo]), model=model) as client:
        await (await client.start("A", "go")).result()
    assert results(model.requests[-1]) == [(str(n), False) for n in range(500)]
    assert set(ran.values()) == {1}


@pytest.mark.timeout(300)
@pytest.mark.slow
async def test_500_children_of_9_kb_in_one_turn(serve):
    calls = [call("Child", input=f"{n} " + "p" * 9000) for n in range(500)]
    model = ScriptedModel({"A": [calls, "Done."], "Child": lambda r: r.messages[0].text.split()[0]})
    agent = Agent("A", subagents=[Agent("Child").delegate], budget=Budget(max_concurrent=500))
    async with serve(agent, model=model) as client:
        result = await (await client.start("A", "go")).result()
    assert results(model.requests[-1]) == [(str(n), False) for n in range(500)]
    assert result.usage.turns == len(model.requests) == 502


async def test_large_commands_are_spread_over_workflow_tasks(serve):
    @tool
    async def echo(padding: str) -> int:
        return len(padding)

    model = ScriptedModel({"A": [[call("echo", padding="p" * 100_000)] * 60, "Done."]})
    async with serve(Agent("A", tools=[echo]), model=model) as client:
        await (await client.start("A", "go")).result()
    assert results(model.requests[-1]) == [("100000", False)] * 60
