"""The tutorial and the guides work when they are followed, and print what they say."""

import os
import shlex
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from batonpass.worker.devserver.server import DEFAULT_PORT, embedded_server, is_listening
from tests.docs.pages import ROOT, TUTORIAL, WALKTHROUGHS, blocks, name
from tests.docs.reader import Reader, shows
from tests.processes import free_port

WHEEL = os.environ.get("BATONPASS_TEST_WHEEL")


@pytest.fixture
def env(tmp_path_factory):
    return os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "XDG_DATA_HOME": str(tmp_path_factory.mktemp("data")),
        "COLUMNS": "200",
        "PYTHONUNBUFFERED": "1",  # As at a terminal, so that output and errors keep their order.
    }


@pytest.mark.slow
@pytest.mark.timeout(300)
@pytest.mark.parametrize("page", WALKTHROUGHS, ids=name)
async def test_a_guide_can_be_followed(page, env, tmp_path):
    # A server of its own, since the guides list and retry all the runs that they find.
    async with embedded_server() as server:
        env["TEMPORAL_ADDRESS"] = server.address
        with Reader(tmp_path, env, {"8000": str(free_port())}) as reader:
            await reader.follow(page)


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_the_tutorial_can_be_followed(env, tmp_path):
    """With BATONPASS_TEST_WHEEL, as in CI, it installs that wheel and uses the default ports."""
    changes = {"batonpass server": "batonpass server &"}
    changes |= {"batonpass serve\n": f"batonpass serve --port {free_port()} &"}
    async with AsyncExitStack() as stack:
        if WHEEL:
            assert not is_listening(DEFAULT_PORT), "Stop the Temporal server on the default port."
            env.pop("PYTHONPATH", None)
            changes["'../batonpass[web]'"] = shlex.quote(f"{WHEEL}[web]")
        else:
            env["TEMPORAL_ADDRESS"] = (await stack.enter_async_context(embedded_server())).address
            ports = f"--port {free_port()} --ui-port {free_port()}"
            changes["batonpass server"] = f"batonpass server {ports} &"
            changes |= dict.fromkeys(["python3 -m venv", "source", "pip install"], "true")
        await stack.enter_context(Reader(tmp_path, env, changes)).follow(TUTORIAL)
    assert (tmp_path / "shop/bank/payments.txt").read_text() == "A-17 40\nB-52 25\n"


def test_the_tutorial_shows_the_app_that_init_writes():
    written = (ROOT / "batonpass/cli/template/app.py").read_text()
    assert blocks(TUTORIAL, "python")[0].text == written


def test_output_must_have_the_promised_lines_in_order():
    output = "11:20:35 Support starts\nnoise\npaid 40 in 75 ms\n"
    assert shows(output, ["09:00:01 Support starts", "paid … in 1.2 s"])
    assert not shows(output, ["paid 41 in 75 ms"])
    assert not shows(output, ["paid 40 in 75 ms", "11:20:35 Support starts"])
