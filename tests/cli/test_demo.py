import asyncio
import os
import re
import sqlite3
from contextlib import closing

import pytest

from tests.cli.terminals import terminal


def refunds(app, id):
    with closing(sqlite3.connect(app.folder / "data/batonpass/demo-ledger.db")) as ledger:
        query = "SELECT charge_id, cents, approved_by FROM refunds WHERE run_id = ?"
        return ledger.execute(query, [id]).fetchall()


async def test_with_no_terminal_the_refund_is_written_once_by_a_second_worker(app, cli):
    done, keyless = await asyncio.gather(cli("demo"), cli("demo", "--model", "anthropic:x"))
    assert done.returncode == 0, done.stderr
    for words in ["Model:  scripted", "approves by itself", "status -9", "has 1 refund for"]:
        assert words in done.stdout
    assert "│  ├─ refund(charge_id=" in done.stdout
    id = re.search(r"/workflows/(\S+)", done.stdout)[1]
    assert refunds(app, id) == [("ch_2", 4900, "demo")]

    history = await (await app.client()).get(id).handle.fetch_history()
    signals = [e.workflow_execution_signaled_event_attributes.signal_name for e in history.events]
    assert signals.count("answer") == 1
    workers = [e.workflow_task_started_event_attributes.identity for e in history.events]
    pids = re.search(r"Killed process (\d+).*\nStarted process (\d+)", done.stdout).groups()
    assert tuple(each.split("@")[0] for each in dict.fromkeys(filter(None, workers))) == pids
    with pytest.raises(ProcessLookupError):
        os.kill(int(pids[1]), 0)

    assert keyless.returncode == 1
    assert keyless.stderr.endswith("Set ANTHROPIC_API_KEY.\n")


@pytest.mark.slow
async def test_at_a_terminal_a_no_leaves_the_ledger_empty(app):
    with terminal(app, "demo") as screen:
        await screen.shows("Approve?")
        screen.type("n\n")
        await screen.shows("Why?")
        screen.type("Looks wrong\n")
        assert await screen.ends() == 0
        assert "I could not refund that yet" in screen.text
        assert re.search("rejected by .*: Looks wrong", screen.text)
        assert refunds(app, re.search(r"/workflows/(\S+)", screen.text)[1]) == []
