import json

from batonpass import Agent, tool
from batonpass.testing import ScriptedModel, call
from tests.waiting import eventually

APP = """
    from batonpass import Agent, tool
    from batonpass.backtest import Backtest
    from batonpass.testing import ScriptedModel, call

    @tool(needs_approval=True)
    def refund(amount: int) -> str:
        open("paid", "w")

    def stays_calm(original, today):
        return True

    model = ScriptedModel({"A": [call("refund", amount=400), "Done"]})
    agent = Agent("A", tools=[refund], model=model)
    backtest = Backtest(checks=[stays_calm])
"""


async def test_it_selects_runs_shows_the_difference_and_sets_its_status(app, cli, serve, run_id):
    @tool(needs_approval=True)
    def refund(amount: int) -> str:
        return "paid"

    agent = Agent("A", tools=[refund], answerer=lambda request, ctx: True)
    model = ScriptedModel({"A": [call("refund", amount=40), "Done"]})
    async with serve(agent, model=model) as client:
        run = await client.start("A", "Go", id=run_id, label=run_id)
        await run.result()
        await run.export(app.folder / "run.json")
        await eventually(lambda: client.list(label=run_id))
    app.write(APP)

    done = await cli("backtest", "--label", run_id, "--app", "app.py")
    assert done.returncode == 1, done.stderr
    assert f"diverged {run_id} would have called refund with amount=400, not 40" in done.stdout
    assert any("amount=40)" in row and "amount=400)" in row for row in done.stdout.splitlines())
    assert "amount=400" in (app.folder / "backtest.html").read_text("utf-8")

    done = await cli("backtest", "run.json", "--app", "app.py", "--model", "recorded", "--json")
    assert done.returncode == 0, done.stderr
    [found] = json.loads(done.stdout)["runs"]
    assert (found["verdict"], found["trials"][0]["scores"]) == ("same", {"stays_calm": True})
    assert not (app.folder / "paid").exists()
