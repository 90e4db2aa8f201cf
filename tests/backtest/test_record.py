"""Whatever the original was told, a trial is told too, and the world hears nothing of it."""

import asyncio
import base64
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from batonpass import (
    Agent,
    Budget,
    Hooks,
    MCPServer,
    ModelError,
    Plugin,
    RunFailed,
    ToolContext,
    ask_person,
    memory_tools,
    read_artifact,
    sleep,
    tool,
)
from batonpass.backtest import Backtest
from batonpass.testing import ScriptedModel, call, rerun
from tests.files.samples import pdf, png
from tests.payments import ANA, BO, approve, payer
from tests.refunds import refunder
from tests.waiting import eventually


def last_read(model, agent):
    request = [each for each in model.requests if each.agent == agent][-1]
    return [(each.role, each.text) for each in request.messages]


def dump(path):
    with closing(sqlite3.connect(path)) as db:
        return list(db.iterdump())


async def next_request(run, *done):
    [request] = await run.wait(besides=[each.id for each in done])
    return request


@pytest.mark.slow
async def test_a_trial_reads_what_the_original_read_and_leaves_no_mark(
    serve, tmp_path, signing_key, monkeypatch
):
    monkeypatch.setenv("BATONPASS_ENCRYPTION_KEYS", base64.b64encode(b"k" * 32).decode())
    marks, pay = [], payer()

    class Marking(Hooks):
        pass

    for name in (name for name in vars(Hooks) if name[0] != "_" and name != "before_turn"):
        setattr(Marking, name, lambda self, *_, name=name: marks.append(name))

    @tool
    def verify(ctx: ToolContext):
        marks.append("verify")
        return ctx.defer("check-1")

    @tool
    def scan(ctx: ToolContext):
        marks.append("scan")
        ctx.artifacts.write("notes", "blurred")
        return ["x" * 200_000, png()]

    def agents(**options):
        elsewhere = tool(scan.function, **options)
        clerk = Agent("Clerk", tools=[pay, ask_person, verify, sleep, elsewhere])
        return Agent(
            "Desk",
            tools=[*memory_tools],
            subagents=[clerk.delegate(needs_approval=True)],
            answerer=lambda request, ctx: marks.append("answerer"),
        )

    def desk(request):
        last = request.messages[-1]
        if last.role == "user":
            return "Hello" if "Pay" not in last.text else call("remember", text="Ada pays")
        return call("Clerk", input="Pay") if last.name == "remember" else f"Desk: {last.text}"

    def script():
        first = [call("scan"), call("sleep", seconds=0.01), call("verify")]
        asks = [call("ask_person", question="Sure?"), call("pay", amount=4), call("pay", amount=9)]
        return ScriptedModel({"Desk": desk, "Clerk": [first, *asks, "Paid"]})

    before, options = script(), {"hooks": Marking(), "audit": True, "max_history_events": 60}
    async with serve(agents(), model=before, **options) as client:
        await (await client.start("Desk", "Hi", conversation_id="c")).result()
        run = await client.start("Desk", "Pay it", conversation_id="c", files=[pdf()], stream=True)
        await run.deliver("check-1", {"passed": True})
        delegating = await next_request(run)
        await run.approve(delegating.id, arguments={"input": "Pay, carefully"})
        question = await next_request(run, delegating)
        await run.answer(question.id, "Quite")
        await approve(run, paying := await next_request(run, question), ANA, BO)
        await run.reject((await next_request(run, paying)).id, "Too much", person=ANA)
        await run.result()
        expected = {agent: last_read(before, agent) for agent in ("Desk", "Clerk")}
        await (await client.start("Desk", "Said later", conversation_id="c")).result()

        monkeypatch.delenv("BATONPASS_SIGNING_KEY")
        marks.clear()
        stored, asked, today = dump(tmp_path / "store.db"), len(before.requests), script()
        # Today the tool has a task queue of its own, which the real worker is polling.
        app = Plugin([agents(task_queue=client.task_queue)], **options)
        report = await Backtest(app).run([run.id], client=client, model=today)

        assert [(each.verdict, each.error) for each in report.runs] == [("same", None)]
        assert {agent: last_read(today, agent) for agent in expected} == expected
        assert (marks, len(pay.paid), len(before.requests)) == ([], 1, asked)
        assert dump(tmp_path / "store.db") == stored
        request = [each for each in today.requests if each.agent == "Desk"][-1]
        [file] = (file for each in request.messages if each.role == "user" for file in each.files)
        assert request.read(file) == pdf().data

        await run.export(tmp_path / "run.json")
    app = Plugin([agents()], store=f"sqlite:///{tmp_path / 'another.db'}")
    trial = await rerun(tmp_path / "run.json", app)
    assert trial.verdict == "same" and trial.today.output == report.runs[0].original.output


async def test_later_messages_and_background_tasks_come_when_they_did(serve):
    refund = refunder()

    def chat(request):
        last = request.messages[-1]
        return call("Worker", input="Go") if last.text == "Start" else f"Read {last.text[-4:]}"

    worker = Agent("Worker", tools=[refund])
    agent = Agent("Chat", subagents=[worker.delegate(background=True)])
    scripts = {"Chat": chat, "Worker": [call("refund", amount=1), "Paid"]}
    before, today, later = (ScriptedModel(scripts) for _ in range(3))

    async def has_taken(turns):
        return sum(each.agent == "Chat" for each in before.requests) == turns

    async with serve(agent, model=before) as client:
        run = await client.spawn("Chat", "Start")
        request = await next_request(run)
        await eventually(lambda: has_taken(2))
        await run.send("Well?")
        await eventually(lambda: has_taken(3))
        await run.approve(request.id)
        await eventually(lambda: has_taken(4))
        await run.send("Thanks")
        await eventually(lambda: has_taken(5))
        await run.wait()
        whole, rest = await asyncio.gather(
            Backtest([agent]).run([run.id], client=client, model=today),
            Backtest([agent]).run([run.id], client=client, model=later, at=3),
        )
        await run.close()
    assert [report.runs[0].verdict for report in (whole, rest)] == ["same", "same"]
    assert last_read(today, "Chat") == last_read(later, "Chat") == last_read(before, "Chat")
    assert sum(each.agent == "Chat" for each in later.requests) == 3
    assert refund.paid == [1]


async def test_a_retried_run_that_was_given_more_budget_is_one_record(serve):
    refund = refunder(needs_approval=False)
    agent = Agent("A", tools=[refund], budget=Budget(max_turns=2, on_limit="ask"))
    lines = [call("refund", amount=1), call("refund", amount=2), "Done"]
    async with serve(agent, model=ScriptedModel({"A": [lines[0], ModelError("down")]})) as client:
        run = await client.start("A", "Go")
        with pytest.raises(RunFailed):
            await run.result()
    async with serve(agent, model=ScriptedModel({"A": lines})) as client:
        await run.retry()
        await run.approve((await next_request(run)).id)
        await run.result()
        report = await Backtest([agent]).run([run.id], client=client, model="recorded")
    [trial] = report.runs[0].trials
    assert (trial.verdict, trial.today.output, refund.paid) == ("same", "Done", [1, 2])


async def test_an_mcp_server_is_asked_for_its_tools_and_none_is_called(serve, tmp_path):
    def agent():
        script = Path(__file__).parents[1] / "mcp_server.py"
        return Agent("A", tools=[MCPServer([sys.executable, script, tmp_path / "ledger"])])

    paying = [call("pay", amount=1), "Done"]
    async with serve(agent(), model=ScriptedModel({"A": paying})) as client:
        run = await client.start("A", "Go")
        await run.result()
        today = ScriptedModel({"A": [paying[0], call("pay", amount=2)]})
        report = await Backtest([agent()]).run([run.id], client=client, model=today)
    [difference] = report.runs[0].trials[0].differences
    assert difference.summary == "would also have called pay(amount=2)"
    assert last_read(today, "A")[-1] == ("tool", "Paid 1.")
    assert (tmp_path / "ledger").read_text() == "paid 1\n"


async def test_live_memory_is_read_but_never_written_and_a_guard_can_be_kept(serve):
    class Guard(Hooks):
        def after_turn(self, ctx, reply):
            assert "Visa" not in reply.text, "a card was named"

    agent = Agent("A", tools=[*memory_tools, read_artifact], hooks=Guard())
    async with serve(agent, model=ScriptedModel({"A": ["Hello"]})) as client:
        await client.store.memory.remember("A", None, "Ada pays by Visa", "key")
        run = await client.start("A", "Go", artifacts={"note": "fragile"})
        await run.result()
        calls = [call("remember", text="New"), call("read_artifact", name="note")]
        today = ScriptedModel(
            {"A": [calls, call("recall", query=""), lambda r: r.messages[-1].text]}
        )
        backtest = Backtest([agent], live=[*memory_tools, read_artifact], after_turn=True)
        [trial] = (await backtest.run([run.id], client=client, model=today)).runs[0].trials
        assert len(await client.store.memory.recall("A", None, "")) == 1
    assert ("tool", "fragile") in last_read(today, "A")
    assert trial.verdict == "failed" and "a card was named" in trial.today.reason
