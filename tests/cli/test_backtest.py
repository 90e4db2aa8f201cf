import asyncio
import json
import signal
import subprocess

import pytest

from batonpass import Agent, tool
from batonpass.testing import ScriptedModel, call
from tests.processes import BATONPASS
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


@pytest.mark.slow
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


HANGS = """
    import asyncio
    import os

    from batonpass import Agent, Hooks
    from batonpass.testing import ScriptedModel

    class Hanging(Hooks):
        async def before_turn(self, ctx, request):
            with open("turns", "a") as file:
                print(ctx.run_id, file=file)
            if ctx.run_id == os.environ.get("HANG_IN"):
                await asyncio.Event().wait()

    agent = Agent("A", model=ScriptedModel({"A": ["Done"]}), hooks=Hanging())
"""


@pytest.mark.slow
async def test_after_ctrl_c_it_tries_only_the_runs_that_are_left(app, cli, serve, run_id):
    first, second = ids = [f"{run_id}-1", f"{run_id}-2"]
    async with serve(Agent("A"), model=ScriptedModel({"A": ["Done"]})) as client:
        for id in ids:
            await (await client.start("A", "Go", id=id)).result()
    app.write(HANGS)
    arguments = ["backtest", *ids, "--app", "app.py", "--concurrency", "1"]
    turns, env = app.folder / "turns", app.env | {"HANG_IN": second}
    with subprocess.Popen(
        [*BATONPASS, *arguments], cwd=app.folder, env=env, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            await eventually(lambda: turns.exists() and second in turns.read_text(), timeout=90)
            process.send_signal(signal.SIGINT)
            _, said = await asyncio.to_thread(process.communicate, timeout=60)
        finally:
            process.kill()
    assert process.returncode and "--resume" in said and "Traceback" not in said, said

    done = await cli(*arguments, "--resume", "--json")
    assert json.loads(done.stdout)["verdicts"]["same"] == 2, done.stderr
    assert turns.read_text().split() == [first, second, second]
