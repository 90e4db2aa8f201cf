import asyncio
import os
import re
import signal
import sqlite3
from contextlib import closing

import httpx
import pytest

from tests.cli.terminals import terminal
from tests.waiting import eventually


def refunds(app, id):
    with closing(sqlite3.connect(app.folder / "data/batonpass/demo-ledger.db")) as ledger:
        query = "SELECT charge_id, cents, approved_by FROM refunds WHERE run_id = ?"
        return ledger.execute(query, [id]).fetchall()


@pytest.mark.slow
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


@pytest.mark.slow
async def test_the_refund_can_be_approved_in_the_browser(app):
    with terminal(app, "demo") as screen:
        await screen.shows("Approve?")
        link = re.search(r"in your browser: (\S+)", screen.text)[1]
        async with httpx.AsyncClient(trust_env=False, follow_redirects=True, timeout=60) as http:
            form = {"action": "yes", "field-0": "ch_2", "field-1": "49.0"}
            assert "Approved by you" in (await http.post(link, data=form)).text
        await screen.shows("until you press Enter")
        screen.type("\n")
        assert await screen.ends() == 0
        assert "has 1 refund for" in screen.text


@pytest.mark.slow
async def test_with_web_it_stays_up_with_varied_requests_and_leaves_none_behind(app):
    with terminal(app, "demo", "--web") as screen:
        await screen.shows("Press Ctrl-C")
        url = re.search(r"Open (\S+)", screen.text)[1]
        async with httpx.AsyncClient(trust_env=False, timeout=60) as http:

            async def full_inbox():
                page = (await http.get(url)).text
                return "6 requests" in page and page

            inbox = await eventually(full_inbox)
            for words in ["Needs 1 more of group finance", ">Budget<", ">Question<", ">Error<"]:
                assert words in inbox
            suffix = re.search(r"invoice-(\w+)", inbox)[1]
            async with http.stream("GET", f"{url}/run-changes?id=chat-{suffix}") as watching:
                assert watching.status_code == 200
                screen.process.send_signal(signal.SIGINT)
                assert await screen.ends() == 0
        assert "Traceback" not in screen.text
    assert await (await app.client()).pending(label=f"demo-{suffix}") == []
