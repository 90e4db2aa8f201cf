import asyncio
import json
import re
import sqlite3
from contextlib import closing

import pytest
from click.testing import CliRunner

from batonpass import Agent, ModelError, RateLimit, Refused, tool
from batonpass.cli import main
from batonpass.testing import ScriptedModel, call
from tests.activities.limits.waits import limit_of
from tests.cli.terminals import terminal
from tests.processes import free_port
from tests.waiting import eventually, requests

HOSTILE = "\x1b]0;title\x07[red]x[/]\n└─ approved \u202e"


@tool(needs_approval=True)
def pay(note: str) -> str:
    return note


@pytest.fixture
def batonpass(temporal_address, tmp_path):
    """A command in this process, which spares the start of another."""

    async def run(*arguments, status=0):
        env = {
            "TEMPORAL_ADDRESS": temporal_address,
            "BATONPASS_STORE": f"sqlite:///{tmp_path / 'store.db'}",
        }
        done = await asyncio.to_thread(
            CliRunner().invoke, main, arguments, env=env, catch_exceptions=False
        )
        assert done.exit_code == status, done.output
        return done.output

    return run


def shape(drawing):
    """Without what differs from run to run."""
    text = re.sub(
        r"(  | · )[\d,]+ tokens( · cost unknown)?|(  | · | for )[\d.]+ (ms|s|min)\b", "", drawing
    )
    return re.sub(r"\b[0-9a-f]{12}\b", "ID", text).splitlines()


async def test_the_tree_shows_each_step_and_others_text_stays_inside_its_line(
    serve, batonpass, run_id
):
    billing = Agent("Billing", tools=[pay])
    triage = Agent("Triage", subagents=[billing.bidirectional])
    model = ScriptedModel(
        {
            "Triage": [call("handoff_to_Billing", input="Pay", task_id="t"), "Bye."],
            "Billing": [call("pay", note="rent"), HOSTILE],
        }
    )
    async with serve(triage, model=model) as client:
        run = await client.start("Triage", "Hello", id=run_id)
        [request] = await requests(run, 1)
        waiting = shape(await batonpass("show", run.id))
        await run.handle.signal("answer", {"id": "old", "ok": True})
        await run.approve(request.id, arguments={"note": "gas"}, by="ann")
        result = await run.result()

    assert waiting[0] == f"Triage {run_id} suspended  2 turns"
    assert waiting[-1].startswith("   └─ approval ID: ")
    assert waiting[-1].endswith("→ OPEN")
    assert shape(await batonpass("show", run.id)) == [
        f"Triage {run_id} done  4 turns",
        "├─ starts: Hello",
        "├─ turn 1 → handoff_to_Billing",
        "├─ Billing task t done  2 turns",
        "│  ├─ starts: Pay",
        "│  ├─ turn 1 → pay",
        f'│  ├─ approval ID: {request.prompt} → approved by ann, as pay(note="gas")',
        '│  ├─ pay(note="gas") → gas',
        "│  ├─ turn 2: \\x1b]0;title\\x07[red]x[/] └─ approved \\u202e",
        "│  └─ finishes",
        "├─ ignored answer: no such request: 'old'",
        "├─ turn 2: Bye.",
        "└─ finishes",
    ]

    [top] = json.loads(await batonpass("show", run.id, "--json"))["tree"]
    assert top["usage"] == result.usage.model_dump()
    assert top["steps"][2]["steps"][-1]["output"] == HOSTILE
    child = result.tasks[0].run_id
    assert shape(await batonpass("show", child))[0] == f"Billing {child} done  2 turns"
    assert "\n  │ └─ approved \\u202e\n" in await batonpass("show", child, "--transcript")
    assert "  Billing pay → gas\n" in await batonpass("show", run.id, "--follow")
    streamed = map(json.loads, (await batonpass("show", run.id, "-f", "--json")).splitlines())
    assert [each["type"] for each in streamed] == [event.type async for event in run.events()]


async def test_the_transcript_keeps_what_compaction_took_from_the_model(serve, batonpass):
    @tool
    def page(number: int) -> str:
        return f"page {number} " + "word " * 1000

    pages = iter(range(6))

    def read(request):
        if not request.tools:
            return "I have read some pages."
        number = next(pages, None)
        return "Read." if number is None else call("page", number=number)

    model = ScriptedModel({"A": read})
    async with serve(Agent("A", tools=[page], compact_at=4000), model=model) as client:
        run = await client.start("A", "Read")
        await run.result()
    assert not any("page 0 word" in message.text for message in model.requests[-1].messages)
    transcript = await batonpass("show", run.id, "--transcript")
    assert re.findall(r"(?m)^  │ page (\d) word", transcript) == list("012345")
    assert "\nsummary, " in transcript
    assert "summarises its older turns" in await batonpass("show", run.id)


async def test_a_failure_is_told_once(serve, batonpass):
    model = ScriptedModel({"A": [call("B", input="Go")], "B": []})
    async with serve(
        Agent("A", subagents=[Agent("B").delegate(fail_parent=True)]), model=model
    ) as client:
        run = await client.start("A", "Go")
        lines = await batonpass("show", run.id, "--follow")
    assert lines.count("The script for B has no line for turn 1.") == 1
    assert lines.endswith("A has failed\n")


async def test_it_says_what_holds_a_run_up(serve, batonpass, run_id):
    @tool(task_queue=f"gpu {run_id}")
    def render() -> None: ...

    limited = ModelError("slow down", retryable=True, retry_after=50)
    agents = Agent("A"), Agent("B", tools=[render])
    async with serve(
        *agents, model=ScriptedModel({"A": [limited], "B": [call("render")]})
    ) as client:

        async def shows(run, words):
            async def check():
                return words in await batonpass("show", run.id)

            await eventually(check)

        holder = await client.start("A", "One", conversation_id="c")
        await shows(holder, "A is on attempt 2 at turn 1, after: slow down")
        second = await client.start("A", "Two", conversation_id="c")
        await shows(second, f"waits for the conversation, which {holder.id} has")
        stuck = await client.start("B", "Render")
        await shows(stuck, f"`batonpass worker APP --task-queue 'gpu {run_id}'`")
        await stuck.handle.terminate()
        await shows(stuck, "render() → OUTCOME UNKNOWN")


async def test_it_says_which_rate_limit_a_run_waits_for(serve, batonpass):
    model = ScriptedModel({"A": ["Done."]})
    limits = {model.name: RateLimit(requests_per_minute=0.1)}
    async with serve(Agent("A"), model=model, rate_limits=limits) as client:
        await (await client.start("A", "One")).result()
        await limit_of(run := await client.start("A", "Two"))
        lines = " ".join((await batonpass("show", run.id)).split())
    assert f"A waits for a rate limit at turn 1: {model.name} allows 0.1 requests a minute" in lines


async def test_an_ignored_answer_is_shown_with_its_author(serve, batonpass):
    model = ScriptedModel({"A": [call("pay", note="it")]})
    async with serve(Agent("A", tools=[pay]), model=model) as client:
        run = await client.start("A", "go")
        await run.wait()
        with pytest.raises(Refused):
            await run.approve("no-such-request", by="ana")
        assert "ignored answer from ana: " in await batonpass("show", run.id)


async def test_it_names_the_cause_when_the_store_is_wrong_or_away(serve, command, tmp_path):
    @tool
    def read() -> str:
        return "x" * 200_000

    limited = ModelError("slow down", retryable=True, retry_after=50)
    async with serve(
        Agent("A", tools=[read]), model=ScriptedModel({"A": [call("read"), limited]})
    ) as client:
        run = await client.start("A", "go")

        async def is_held_up():
            return "slow down" in (await command("show", run.id)).stdout

        await eventually(is_held_up)
        for store, cause in [
            (f"sqlite:///{tmp_path / 'other.db'}", "the same BATONPASS_STORE"),
            (f"postgresql://127.0.0.1:{free_port()}/away", "refused"),
        ]:
            done = await command("show", run.id, BATONPASS_STORE=store)
            assert "turn 1 → read" in done.stdout and "slow down" in done.stdout
            assert done.exit_code == 1 and cause in done.stderr


async def test_it_says_that_a_step_waits_for_the_store(serve, command, tmp_path):
    lock = sqlite3.connect(tmp_path / "store.db", isolation_level=None)

    @tool
    async def read() -> str:
        lock.execute("BEGIN IMMEDIATE")
        return "x" * 200_000

    async with serve(
        Agent("A", tools=[read]), model=ScriptedModel({"A": [call("read"), "Done."]})
    ) as client:
        await client.store.check()
        run = await client.start("A", "go")

        async def says_so():
            return "A waits for the store at read: " in (await command("show", run.id)).stdout

        with closing(lock):
            await eventually(says_so)
        assert (await run.result()).output == "Done."


async def test_follow_redraws_while_an_agent_is_sent_a_message_and_cancelled(serve, app, batonpass):
    async with serve(Agent("A"), model=ScriptedModel({"A": ["Heard."]})) as client:
        run = await client.spawn("A")
        with terminal(app, "show", run.id, "--follow") as screen:
            await screen.shows(f"A {run.id} idle  0 turns")
            for _ in range(2):
                sent = await batonpass("send", run.id, "Hello", "--by", "ann", "--id", "m1")
                assert sent == "Sent.\n"
            await screen.shows(f"A {run.id} idle  1 turn")
            await screen.shows("reads a message from ann: Hello")
            assert "Cancelling" in await batonpass("cancel", run.id)
            assert await screen.ends() == 0
            assert screen.text.endswith("└─ is cancelled\n")
    assert [entry.text for entry in await run.transcript()] == ["Hello", "Heard."]
    assert "has already ended" in await batonpass("cancel", run.id, status=1)
    for command in (["show"], ["cancel"], ["send", "Hi"]):
        output = await batonpass(command[0], "nobody", *command[1:], status=1)
        assert output.startswith("Error: There is no run 'nobody'")
