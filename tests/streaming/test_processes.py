"""Workers, viewers and commands in processes of their own."""

import asyncio
import io
import signal
from datetime import UTC, datetime

import pytest
from rich.console import Console
from temporalio.client import Client as TemporalClient
from temporalio.worker import Worker

from batonpass import Agent, Plugin, SyncClient
from batonpass.cli.render.replies import ReplyPrinter
from batonpass.types.events import TextDelta, TextReset, TurnEnded
from tests.cli.terminals import terminal
from tests.streaming.test_events import rows
from tests.streaming.viewers import Typist, Viewer, watching
from tests.waiting import eventually

APP = """
import asyncio, os
from pathlib import Path

from batonpass import Agent, Plugin
from batonpass.testing import ScriptedModel

NAME = os.environ.get("SPEAKER", "Someone")

async def speak(request):
    request.on_text(f"{NAME} begins")
    try:
        while not Path(f"go-{NAME}").exists():
            await asyncio.sleep(0.02)
    except asyncio.CancelledError:
        Path(f"stopped-{NAME}").touch()
        raise
    request.on_text(" and ends.")
    return f"{NAME} begins and ends."

agent = Agent("A")
plugin = Plugin(model=ScriptedModel({"A": speak}))
"""


@pytest.mark.slow
async def test_a_frozen_worker_that_wakes_shows_nothing_more(app, postgres_url):
    """Not on SQLite, where a freeze in the middle of a write would lock the new worker out."""
    app.env["BATONPASS_STORE"] = postgres_url
    app.write(APP)
    frozen = await app.start(SPEAKER="Old", BATONPASS_HEARTBEAT_TIMEOUT="3")
    client = await app.client()
    async with watching(await client.start("A", "Hi", stream=True)) as viewer:
        await viewer.shows("Old begins")
        frozen.send_signal(signal.SIGSTOP)
        await app.start(SPEAKER="New")
        # Each of the frozen worker's open polls takes an attempt first, and lets it time out.
        await eventually(lambda: viewer.text == "New begins", timeout=80)
        (app.folder / "go-Old").touch()
        frozen.send_signal(signal.SIGCONT)
        await app.stop(frozen)
        (app.folder / "go-New").touch()
        await viewer.reading
    assert viewer.ever_shown == "Old beginsNew begins and ends."
    assert viewer.replies == [("A", "New begins and ends.")]

    async def is_empty():
        return not await rows(client)

    await eventually(is_empty)


async def has_begun(run):
    return (await run.handle.describe()).raw_description.pending_activities


@pytest.mark.parametrize("is_alive", [True, False])
@pytest.mark.slow
async def test_an_interrupt_reaches_a_reply_in_another_process(app, is_alive):
    """With an hour's heartbeat timeout, no regular heartbeat is what ends the turn."""
    app.write(APP)
    store, queue = app.env["BATONPASS_STORE"], app.env["BATONPASS_TASK_QUEUE"]
    plugin = Plugin([Agent("A")], model=Typist(), store=store, heartbeat_timeout=3600)
    temporal = await TemporalClient.connect(app.env["TEMPORAL_ADDRESS"], plugins=[plugin])
    # This worker takes no turns. The workflow stays with it, since it comes first.
    async with Worker(temporal, task_queue=queue, no_remote_activities=True):
        run = await (await app.client()).spawn("A", "Hi", stream=True)
        async with watching(run) as viewer:
            await eventually(lambda: has_begun(run))
            speaker = await app.start()
            await viewer.shows("Someone begins")
            if not is_alive:
                await app.kill(speaker)
            await run.interrupt()
            await eventually(lambda: viewer.replies)
        said = [(each.text, each.cut) for each in await run.transcript() if each.role != "user"]
    assert said == [("Someone begins", True)] * is_alive
    assert viewer.replies == [("A", "Someone begins" * is_alive)]
    assert (app.folder / "stopped-Someone").exists() == is_alive


@pytest.mark.slow
async def test_the_commands_and_the_sync_client_show_text_as_it_comes(app, cli, run_id):
    app.write(APP)
    await app.start()
    settings = {"task_queue": app.env["BATONPASS_TASK_QUEUE"], "store": app.env["BATONPASS_STORE"]}
    viewer = Viewer()

    def read_without_async():
        for event in SyncClient(app.env["TEMPORAL_ADDRESS"], **settings).get(run_id).events():
            viewer.add(event)

    with terminal(app, "run", "A", "Hi", "--stream", "--id", run_id) as running:
        await running.shows("│ Someone begins")
        reading = asyncio.create_task(asyncio.to_thread(read_without_async))
        try:
            with terminal(app, "show", "--follow", run_id) as showing:
                await showing.shows("Someone begins")
            await viewer.shows("Someone begins")
        finally:
            (app.folder / "go-Someone").touch()
            await reading
        assert await running.ends() == 0
        assert running.text.count("Someone begins") == 1 and "begins and ends.\n" in running.text
    piped = await cli("run", "A", "Hi", "--stream")
    assert piped.stdout == "Someone begins and ends.\n"
    assert "│ Someone begins and ends.\n" in piped.stderr


def printed(*steps):
    """Each step is an agent and a delta's text, or None for a reset, or ... for the turn's end."""
    console = Console(file=io.StringIO(), markup=False, soft_wrap=True)
    printer = ReplyPrinter(console)
    for agent, text in steps:
        place = {"at": datetime.now(UTC), "run_id": agent, "agent": agent, "turn": 1}
        if text is ...:
            printer.end(TurnEnded(**place))
        else:
            printer.add(TextDelta(**place, text=text) if text else TextReset(**place))
    lines = console.file.getvalue().splitlines()
    return [line[2:] if line.startswith("  │") else line[9:] for line in lines]


def test_two_agents_are_not_mixed_and_text_stays_behind_its_bar():
    steps = ("A", "One"), ("B", "Other"), ("A", "\n\x1b[2Jtwo"), ("A", ...), ("B", "s"), ("B", ...)
    assert printed(*steps) == ["A turn 1:", "│ One", "│ \\x1b[2Jtwo", "B turn 1:", "│ Others"]


def test_a_retry_is_printed_again_only_if_it_says_something_else():
    same = ("A", "One two"), ("A", None), ("A", "One"), ("A", " two three"), ("A", ...)
    assert printed(*same) == ["A turn 1:", "│ One two three"]
    other = ("A", "Yes"), ("A", None), ("A", "No"), ("A", ...)
    assert printed(*other) == ["A turn 1:", "│ Yes", "A takes that text back", "A turn 1:", "│ No"]
