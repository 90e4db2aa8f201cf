"""This client against a worker whose histories it cannot replay."""

import sys
from datetime import timedelta
from pathlib import Path

import pytest

from batonpass import BatonpassError, Refused
from batonpass.client.core import lookup
from batonpass.client.core.records import fetch
from batonpass.client.core.replayer import ReplayFailed, replay
from tests import processes
from tests.client.recovery.world import ended

APP = """
from batonpass import Agent, tool
from batonpass.testing import ScriptedModel, call

@tool(needs_approval=True)
def pay(note: str) -> str:
    return "paid"

model = ScriptedModel({"A": [call("pay", note="x" * 30_000), "Done."]})
agent = Agent("A", tools=[pay], model=model)
"""


@pytest.fixture
def waiting_run(app, monkeypatch):
    async def start(change):
        script = str(Path(__file__).with_name("newer_worker.py"))
        monkeypatch.setattr(processes, "BATONPASS", [sys.executable, "-P", script, change])
        app.write(APP)
        worker = await app.start()
        run = await (await app.client()).start("A", "go")
        [request] = await run.wait()
        with pytest.raises(Refused):
            await run.approve("to leave the long request out of the memo")
        return worker, run, request

    return start


@pytest.mark.parametrize(
    ("change", "cause"), [("command", "Nondeterminism"), ("marker", "of-a-later-release")]
)
@pytest.mark.slow
async def test_it_asks_a_worker_and_without_one_says_to_upgrade(
    app, waiting_run, monkeypatch, change, cause
):
    worker, run, request = await waiting_run(change)
    with pytest.raises(ReplayFailed, match=cause):
        await replay([await fetch(run.client, run.id)])
    assert await run.pending() == [request]
    assert [entry.role for entry in await run.transcript()] == ["user", "assistant"]
    with pytest.raises(BatonpassError, match="upgrade this client"):
        await run.fork(1)

    await run.cancel()
    await ended(run, "cancelled")
    await run.retry()
    await run.approve((await run.wait())[0].id)
    assert (await run.result()).output == "Done."

    await app.kill(worker)
    monkeypatch.setattr(lookup, "QUERY_TIMEOUT", timedelta(seconds=1))
    with pytest.raises(BatonpassError, match="upgrade this client"):
        await run.transcript()


async def test_a_checkpoint_with_unknown_fields_is_read_but_not_retried(waiting_run):
    _, run, _ = await waiting_run("field")
    await run.cancel()
    await ended(run, "cancelled")
    assert (await run.transcript())[0].text == "go"
    with pytest.raises(BatonpassError, match="upgrade this client"):
        await run.retry()
