"""Runs that 0.1.0 recorded, tried on the agents that made them."""

from batonpass import Plugin
from batonpass.backtest import Backtest
from tests.histories.play import STORIES
from tests.histories.recordings import HERE, text_of


async def test_their_approvals_and_answers_come_from_the_record(tmp_path):
    path = tmp_path / "requests.json"
    path.write_bytes(text_of(HERE / "0.1.0/requests.json.gz"))
    app = Plugin(store=f"sqlite:///{tmp_path / 'store.db'}", **STORIES["requests"][1])
    [run] = (await Backtest(app).run([path])).runs
    [trial] = run.trials
    assert (run.verdict, trial.prompt_changes) == ("same", [])
    assert any(made.needs_approval for made in trial.today.calls)
    assert trial.today.usage.turns == run.original.usage.turns
