import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from temporalio.service import RPCError, RPCStatusCode

from batonpass import Client
from batonpass.cli import COMMANDS, main
from batonpass.cli.terminal import explained
from tests.cli.terminals import terminal
from tests.processes import free_port

ROOT = Path(__file__).parents[2]


def test_help_imports_nothing_that_is_slow():
    command = [sys.executable, "-X", "importtime", "-m", "batonpass.cli", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"temporalio", "pydantic", "rich", "httpx"}
    assert all(f"\n  {name} " in done.stdout for name in COMMANDS)


def test_the_manual_has_every_command_and_option():
    manual = (ROOT / "docs/cli.md").read_text(encoding="utf-8")
    for name in COMMANDS:
        assert f"batonpass {name}" in manual
        for parameter in main.get_command(None, name).params:
            assert not parameter.opts[0].startswith("--") or parameter.opts[0] in manual


def test_a_server_that_goes_away_is_not_said_to_refuse():
    with pytest.raises(click.ClickException, match="went away"), explained():
        raise RPCError("tcp connect error", RPCStatusCode.UNAVAILABLE, b"")


def test_graph_draws_every_binding_and_names_stay_text(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "graphed.py").write_text(
        "from batonpass import Agent, tool\n"
        "@tool(needs_approval=True)\n"
        "def pay(): ...\n"
        "odd, end = Agent('\"]; <b>`x`\\n'), Agent('end', tools=[pay])\n"
        "lead = Agent('_Zoë_B_', subagents=[odd, end.bidirectional], team=[end], tools=[pay])\n",
        encoding="utf-8",
    )
    done = CliRunner().invoke(main, ["graph", str(tmp_path / "graphed.py")])
    del sys.modules["graphed"]
    assert done.output.split("\n    ") == [
        "flowchart LR",
        'a1["#34;#93;#59; #60;b#62;#96;x#96;#10;"]',
        'a2["end"]',
        'a3["#95;Zoë_B#95;"]',
        't1(["pay"])',
        "a2 -.-|approval| t1",
        "a3 ==>|handoff| a1",
        "a3 -->|delegate| a1",
        "a3 <-->|bidirectional| a2",
        "a3 -->|task| a2",
        "a3 -.-|approval| t1\n",
    ]


async def test_the_server_keeps_its_runs_in_the_file_and_stops_on_sigterm(app):
    port, ui_port = free_port(), free_port()
    options = [f"--port={port}", f"--ui-port={ui_port}", "--database=runs.db"]
    with terminal(app, "server", *options) as screen:
        await screen.shows(f"http://127.0.0.1:{ui_port}")
        await (await Client.connect(f"127.0.0.1:{port}")).start("A", "Hi", id="kept-in-the-file")
        screen.process.terminate()
        assert await screen.ends() == 0
    assert any(b"kept-in-the-file" in file.read_bytes() for file in app.folder.glob("runs.db*"))
