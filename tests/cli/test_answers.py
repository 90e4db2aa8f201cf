"""`pending`, `approve`, `reject`, `answer` and `list`, as a user runs them."""

import json
import re
from datetime import timedelta

from batonpass import Agent, ToolContext, ask_person, tool
from batonpass.client.core import commands
from batonpass.testing import ScriptedModel, call
from tests.refunds import chain, chain_script, refunder, refunds, told
from tests.waiting import eventually

HOSTILE = "\x1b[2J\x9b1A\r[red]x[/red] :smile: \u202e\n  tool       │ harmless"


async def test_requests_are_listed_and_answered_and_show_has_the_record(serve, command, run_id):
    refund, model = refunder(), chain_script(refunds(1, 2, 3, 4))
    async with serve(chain(refund), model=model) as client:
        run = await client.start("Top", "go", id=run_id)
        ids = [request.id for request in await run.wait()]
        listed = json.loads((await command("pending", run_id, "--json")).stdout)
        assert [request["id"] for request in listed["requests"]] == ids
        assert "Top > Middle > Leaf" in (await command("pending", run_id)).stdout

        async def refused(*arguments):
            done = await command(*arguments)
            assert done.exit_code != 0
            return done.stderr

        assert f"4 open requests. Name one: {ids[0]}" in await refused("approve", run_id)
        assert "no such request" in await refused("approve", run_id, "nope")
        assert "There is no run" in await refused("approve", "nope")
        assert "takes no data" in await refused("answer", run_id, ids[0], "no")
        edits = {"{": "not JSON", "null": "be null", "[]": "JSON object", '{"amount":[]}': "int"}
        for edit, cause in edits.items():
            assert cause in await refused("approve", run_id, ids[0], "--arguments", edit)

        edit = ["--arguments", '{"amount": 10}', "--by", "ana", "--reason", "A tenner"]
        done = await command("approve", run_id, ids[0], *edit)
        assert done.stdout.endswith('Approved, with {"amount":10,"order":"o-1"}.\n')
        assert "already answered by ana" in await refused("reject", run_id, ids[0])
        done = await command("reject", run_id, ids[1], "--reason", "No", "--json")
        assert json.loads(done.stdout)["decision"]["ok"] is False
        await command("approve", run_id, ids[2], "--always")
        await run.result()
    assert sorted(refund.paid) == [3, 4, 10]
    assert "has no open request" in await refused("approve", run_id)
    shown = (await command("show", run_id)).stdout
    for expected in ("ana", "A tenner", "amount=10", "no such request: 'nope'"):
        assert expected in shown


async def test_a_runs_only_request_needs_no_id(serve, command):
    @tool
    def count(ctx: ToolContext) -> int:
        return ctx.ask("How many?", int) + 1

    script = [call("ask_person", question="Which?"), call("count"), *refunds(1), "done"]
    model = ScriptedModel({"A": script})
    async with serve(Agent("A", tools=[ask_person, count, refunder()]), model=model) as client:
        run = await client.start("A", "go")
        [request] = await run.wait()
        assert "is the request's id" in (await command("answer", run.id, request.id)).stderr
        assert f"batonpass answer {run.id}" in (await command("approve", run.id)).stderr
        assert "Give one answer" in (await command("answer", run.id)).stderr
        for verb, *words in (["answer", "The red one"], ["answer", "--data", "41"], ["approve"]):
            await run.wait()
            assert (await command(verb, run.id, *words)).exit_code == 0
        await run.result()
    assert [text for text, _ in told(model, "A")] == ["The red one", "42", "refunded 1"]


async def test_a_models_text_is_shown_whole_and_harmless_and_an_answer_is_queued(
    serve, command, run_id, monkeypatch
):
    order = HOSTILE + "long " * 500 + "END"
    refund = refunder(approval_prompt="Refund {order}?")
    agent = Agent("A", tools=[refund])
    model = ScriptedModel({"A": [call("refund", amount=1, order=order), "done"]})
    async with serve(agent, model=model) as client:
        run = await client.start("A", "go", label=run_id)
        await eventually(lambda: client.pending(label=run_id))

    shown = (await command("pending", "--label", run_id, "--kind", "approval")).stdout
    assert shown.count("long " * 500 + "END") == shown.count("[red]x[/red] :smile:") == 2
    assert not re.search("[\x1b\x9b\r\u202e]", shown)
    assert re.findall(r"^  tool +│ (.*)", shown, re.MULTILINE) == ["refund"]
    as_json = (await command("pending", run.id, "--json")).stdout
    assert as_json.isascii() and json.loads(as_json)["requests"][0]["arguments"]["order"] == order

    monkeypatch.setattr(commands, "UPDATE_TIMEOUT", timedelta(seconds=1))
    assert "Queued: no worker" in (await command("approve", run.id)).stdout
    async with serve(agent, model=model):
        await run.result()
    assert refund.paid == [1]


async def test_list_prints_a_page_and_how_to_get_the_next(serve, command, run_id):
    model = ScriptedModel({"A": [refunds(1)]})
    async with serve(Agent("A", tools=[refunder()]), model=model) as client:
        for name in ("old", "new\x1b[2J"):
            await client.start("A", "go", id=f"{run_id}-{name}", label=run_id)

        async def are_listed():
            return len(await client.list(label=run_id, state="suspended")) == 2

        await eventually(are_listed)
    filters = ["--label", run_id, "--state", "suspended", "--since", "1h", "--limit", 1]
    first = await command("list", *filters)
    headings, row = (line.split() for line in first.stdout.splitlines())
    assert (headings[0], row[:3]) == ("RUN", [f"{run_id}-new\\x1b[2J", "A", "suspended"])
    second = await command("list", *filters, first.stderr.split()[-1], "--json")
    assert [run["id"] for run in json.loads(second.stdout)["runs"]] == [f"{run_id}-old"]
    assert (await command("list", "--label", run_id, "--status", "failed")).stdout == "No runs.\n"
