"""`batonpass usage`, and cost in `show`. Each test has its own labels, as the server is shared."""

import base64
import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from batonpass import Agent, Budget, Refused
from batonpass.testing import ScriptedModel, call
from tests.resets import reset, reset_points
from tests.spending import PRICES, WORK, turns, work
from tests.waiting import eventually

KEY = base64.b64encode(bytes(32)).decode()
MODEL = ScriptedModel({"Lead": turns([call("Leaf", input="Go")]), "Leaf": turns(WORK, WORK)})
LEAD = Agent("Lead", model=MODEL, subagents=[Agent("Leaf", model=MODEL, tools=[work]).delegate])
LOCAL = Agent("Local", model=ScriptedModel({"Local": turns()}, name="scripted:local"))


async def report_of(client, turns, **options):
    """The report, once the search index has caught up with so many turns."""

    async def check():
        report = await client.usage(**options)
        return report if report.total.turns >= turns else None

    return await eventually(check)


async def test_totals_by_each_key_and_an_unknown_cost_is_never_zero(serve, command, run_id):
    label = f"o'{run_id}\x1b[31m"
    async with serve(LEAD, LOCAL, prices=PRICES) as client:
        for agent in ("Lead", "Local"):
            await (await client.start(agent, "Go", id=f"{run_id}-{agent}", label=label)).result()
        await report_of(client, 6, label=label)
    table = (await command("usage", "--label", label, "--by", "agent", "--by", "model")).output
    assert table.splitlines() == [
        "AGENT  MODEL           TURNS  INPUT  CACHE READ  CACHE WRITE  OUTPUT  COST",
        "Lead   scripted:model      2    180           0            0      20  $0.20",
        "Leaf   scripted:model      3    270           0            0      30  $0.30",
        "Local  scripted:local      1     90           0            0      10  unknown",
        "Total                      6    540           0            0      60  unknown"
        " (at least $0.50)",
    ]
    assert "\x1b" not in (await command("usage", "--label", label, "--by", "label")).output

    done = await command("usage", "--label", label, "--by", "day", "--since", "1h", "--json")
    report = json.loads(done.output)
    assert (
        abs(datetime.now(UTC).date() - datetime.fromisoformat(report["rows"][0]["day"]).date()).days
        <= 1
    )
    assert (report["total"]["cost"], report["total"]["nanodollars"]) == (None, 500_000_000)
    assert (await command("usage", "--label", label, "--until", "1h")).output == "No model calls.\n"

    shown = (await command("show", f"{run_id}-Lead")).output
    assert "5 turns · 500 tokens · $0.50 ·" in shown and "100 tokens · $0.10 ·" in shown
    assert "100 tokens · cost unknown ·" in (await command("show", f"{run_id}-Local")).output


async def test_each_call_counts_once_across_continuing_a_retry_a_fork_and_a_reset(
    serve, run_id, monkeypatch
):
    monkeypatch.setenv("BATONPASS_ENCRYPTION_KEYS", KEY)
    model = ScriptedModel(MODEL.scripts | {"Solo": turns(WORK)})
    solo = Agent("Solo", tools=[work])
    async with serve(LEAD, solo, model=model, prices=PRICES, max_history_events=20) as client:
        run = await client.start("Lead", "Go", label=run_id, budget=Budget(max_turns=3))
        await run.result()
        await (await run.retry(budget=Budget(max_turns=9))).result()
        await (await run.fork(at=2)).result()
    async with serve(solo, model=model, prices=PRICES) as client:
        run = await client.start("Solo", "Go", label=run_id)
        await run.result()
        await reset(client, (await reset_points(client, run.id))[2])
        await client.get(run.id).result()
        report = await report_of(client, len(model.requests), by="label", label=run_id)
        later = datetime.now(UTC) + timedelta(minutes=1)
        assert not (await client.usage(label=run_id, since=later)).rows
    [row] = report.rows
    assert (row.label, row.usage.cost) == (run_id, Decimal("0.1") * len(model.requests))


async def test_runs_that_cannot_be_read_are_reported(serve, command, run_id, monkeypatch):
    monkeypatch.setenv("BATONPASS_ENCRYPTION_KEYS", KEY)
    since = datetime.now(UTC).isoformat()
    async with serve(LOCAL) as client:
        await (await client.start("Local", "Go", label=run_id)).result()
        await report_of(client, 1, label=run_id)
    monkeypatch.delenv("BATONPASS_ENCRYPTION_KEYS")
    done = await command("usage", "--since", since)
    assert done.exit_code == 1 and "lack the runs that cannot be read" in done.output


@pytest.mark.parametrize("options", [{"by": "colour"}, {"since": "7d"}, {"label": 7}])
async def test_a_mistaken_option_is_refused(app, options):
    with pytest.raises(Refused, match=next(iter(options))):
        await (await app.client()).usage(**options)


async def test_a_budgets_options_reach_the_run(serve, command, run_id):
    async with serve(LEAD, prices=PRICES) as client:
        options = ["--max-cost", "0.10", "--on-limit", "ask", "--expires-in", "2h", "--detach"]
        queue = {"BATONPASS_TASK_QUEUE": client.task_queue}
        await command("run", "Lead", "Go", "--id", run_id, *options, **queue)
        [request] = await client.get(run_id).wait()
        assert request.expires_at - request.opened_at == timedelta(hours=2)
        await command("approve", run_id, request.id, "--arguments", '{"max_cost": "5"}')
        assert (await client.get(run_id).result()).usage.cost == Decimal("0.5")
    for option, value in [("--max-cost", "$5"), ("--max-cost", "0"), ("--expires-in", "soon")]:
        done = await command("run", "Lead", "Go", option, value)
        assert done.exit_code and option[2:] in done.output.replace("_", "-")
