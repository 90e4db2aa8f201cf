from itertools import cycle

import pytest

from batonpass import (
    Agent,
    Budget,
    ConfigError,
    ModelError,
    Plugin,
    Price,
    RateLimit,
    Refused,
    RunFailed,
    tool,
)
from batonpass.backtest import Backtest, write_report
from batonpass.testing import ScriptedModel, call
from tests.refunds import refunder

MARKUP = "<script>alert(1)</script>"
USUAL = [call("look_up", order="a"), call("Billing", input="Refund"), "Done"]


def scripted(desk=None, billing=None):
    """Each run's input chooses its lines. Billing's input is Desk's word for it."""

    def follow(usual, by_input):
        def line(request):
            lines = (by_input or {}).get(request.context.metadata["case"], usual)
            said = lines[sum(message.role == "assistant" for message in request.messages)]
            return said(request) if callable(said) else said

        return line

    paying = [call("refund", amount=40), "Refunded"]
    return ScriptedModel({"Desk": follow(USUAL, desk), "Billing": follow(paying, billing)})


class Shop:
    def __init__(self, instructions="Be kind."):
        self.looked_up, self.refund = [], refunder()

        @tool
        def look_up(order: str) -> str:
            self.looked_up.append(order)
            return f"order {order}"

        billing = Agent("Billing", tools=[self.refund], answerer=lambda request, ctx: True)
        self.desk = Agent(
            "Desk", instructions=instructions, tools=[look_up], subagents=[billing.delegate]
        )


async def record(client, *cases):
    ids = []
    for case in cases:
        run = await client.start("Desk", "Help", metadata={"case": case})
        await run.result()
        ids.append(run.id)
    return ids


async def test_each_verdict_with_checks_and_a_report(serve, tmp_path):
    cases = ["same", "reworded", "more", "broken", "skips"]
    model = scripted(desk={"fixed": [USUAL[0], USUAL[1], ModelError("down")]})
    async with serve(Shop().desk, model=model, keep_prompts=True) as client:
        ids = await record(client, *cases)
        failed = await client.start("Desk", "Help", metadata={"case": "fixed"})
        with pytest.raises(RunFailed):
            await failed.result()

        def is_polite(original, today):
            assert today.output != MARKUP

        def turns_saved(original, today):
            return original.usage.turns - today.usage.turns

        shop = Shop(f"Be brief. {MARKUP}")
        today = scripted(
            desk={
                "reworded": [USUAL[0], call("Billing", input="In other words"), MARKUP],
                "broken": [ModelError("no such model")],
                "skips": USUAL[1:],
            },
            billing={"more": [call("refund", amount=400)]},
        )
        backtest = Backtest([shop.desk], checks=[is_polite, turns_saved])
        report = await backtest.run([*ids, failed.id, "no-such-run"], client=client, model=today)

    names = dict(zip([*ids, failed.id, "no-such-run"], [*cases, "fixed", "lost"], strict=True))
    runs = {names[run.id]: run for run in report.runs}
    assert [(name, run.verdict) for name, run in runs.items()] == [
        ("more", "diverged"),
        ("broken", "failed"),
        ("lost", "failed"),
        ("skips", "diverged"),
        ("reworded", "changed"),
        ("fixed", "changed"),
        ("same", "same"),
    ]
    [more] = runs["more"].trials
    assert [each.summary for each in more.differences] == [
        "would have called refund with amount=400, not 40"
    ]
    assert (more.today.status, more.scores["turns_saved"]) == ("stopped", 2)
    assert [name for name, run in runs.items() if run.passes()] == ["fixed", "same"]
    [change] = runs["same"].trials[0].prompt_changes
    assert change.agent == "Desk" and {"-Be kind.", f"+Be brief. {MARKUP}"} <= {*change.diff}
    assert shop.looked_up == shop.refund.paid == []

    write_report(report, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page and "amount=400, not 40" in page


async def test_live_tools_stand_ins_and_repeats(serve):
    async with serve(Shop().desk, model=scripted()) as client:
        ids = await record(client, "reads", "pays", "wavers")
        shop, amounts = Shop(), cycle([40, 400])
        today = scripted(
            desk={"reads": [call("look_up", order="b"), *USUAL]},
            billing={
                "pays": [call("refund", amount=7), lambda request: request.messages[-1].text],
                "wavers": [lambda _: call("refund", amount=next(amounts)), "Refunded"],
            },
        )
        stand_ins = {shop.refund: lambda amount, order: f"as if {amount}"}
        backtest = Backtest([shop.desk], live=["look_up"], stand_ins=stand_ins)
        report = await backtest.run(ids, client=client, model=today, repeat=2)
    runs = {run.id: run for run in report.runs}
    assert [(runs[id].verdict, runs[id].noisy) for id in ids] == [
        ("same", False),
        ("diverged", False),
        ("diverged", True),
    ]
    assert (shop.looked_up, shop.refund.paid) == (["b", "b"], [])
    assert any("as if 7" in each.messages[-1].text for each in today.requests)


async def test_it_stops_at_its_cap_and_goes_on_from_there(serve, tmp_path):
    progress, today = tmp_path / "progress", scripted()
    today.name = "scripted:priced"
    app = Plugin([Shop().desk], prices={today.name: Price(input=0, output=1_000_000)})
    async with serve(Shop().desk, model=scripted()) as client:
        ids = await record(client, "a", "b")
        options = {"client": client, "model": today, "progress_file": progress, "concurrency": 1}
        # A dollar a token: one run costs about 25.
        first = await Backtest(app).run(ids, max_cost=30, **options)
        assert ([run.id for run in first.runs], first.unfinished) == (ids[:1], ids[1:])
        assert not first.passes()
        with pytest.raises(Refused, match="other agents or options"):
            await Backtest([Shop("Changed").desk]).run(ids, **options)
        with pytest.raises(Refused, match="other agents or options"):
            await Backtest(Plugin([Shop().desk], model="openai:other")).run(ids, **options)
        progress.write_bytes(progress.read_bytes() + b"\nAHsic291")
        today.requests.clear()
        second = await Backtest(app).run(ids, **options)
    assert second.passes() and len(second.runs) == 2 and not progress.exists()
    assert {each.context.root_id for each in today.requests} == {ids[1]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"live": ["refund"]}, "can need approval"),
        ({"live": ["lookup"]}, "no tool named 'lookup'"),
        ({"stand_ins": {"refund": Shop().refund}}, "plain function"),
    ],
)
async def test_mistakes_are_refused_before_anything_starts(options, message):
    with pytest.raises(ConfigError, match=message):
        await Backtest([Shop().desk], **options).run(["any"])


async def test_a_live_tool_does_not_bring_another_of_its_name_to_life():
    reads, writes = tool(lambda: "rows", name="query"), tool(lambda: "deleted", name="query")
    agents = [Agent("Reader", tools=[reads]), Agent("Admin", tools=[writes])]
    for live in (reads, "query"):
        with pytest.raises(ConfigError, match="2 different tools are named query"):
            await Backtest(agents, live=[live]).run(["any"])


async def test_a_rate_for_all_workers_holds_in_a_backtest_too(serve):
    today, limit = scripted(), RateLimit(requests_per_minute=0.01, all_workers=True)
    today.name = "scripted:limited"
    async with serve(Shop().desk, model=scripted()) as client:
        ids = await record(client, "a")
        # The budget ends the wait for a second call.
        desk = Agent("Desk", tools=Shop().desk.tools, budget=Budget(max_seconds=3))
        app = Plugin([desk], rate_limits={today.name: limit})
        await Backtest(app).run(ids, client=client, model=today)
    assert len(today.requests) <= 1
