"""`batonpass demo`."""

import asyncio
import os
import sqlite3
import subprocess
import sys
import uuid
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

import click
from temporalio.service import RPCError

from batonpass.cli.asking import ask, has_terminal, read_line
from batonpass.cli.following import follow
from batonpass.cli.render.drawing import draw
from batonpass.cli.render.requests import print_request
from batonpass.cli.terminal import asynchronous, console, harmless
from batonpass.client.client import Client
from batonpass.client.core.connection import configured_address
from batonpass.client.run import Run
from batonpass.demo import ledger
from batonpass.demo.script import TICKET
from batonpass.tree import Tree
from batonpass.types.errors import BatonpassError, ConfigError
from batonpass.types.requests import Answer, Request
from batonpass.worker.app import load_app
from batonpass.worker.attributes import register_attributes
from batonpass.worker.devserver.local import LocalServer, local_server
from batonpass.worker.devserver.tether import tethered

APP = "batonpass.demo.app"


@click.command()
@click.option("--model", metavar="PROVIDER:NAME", help="By default BATONPASS_MODEL, else a script.")
@asynchronous
async def demo(model: str | None) -> None:
    """Take a support ticket through to a refund, killing the worker on the way.

    With no terminal, it approves the refund by itself.
    """
    id = f"ticket-{uuid.uuid4().hex[:6]}"
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        # In the environment, since the worker processes read them there.
        os.environ["BATONPASS_MODEL"] = model = (
            model or os.environ.get("BATONPASS_MODEL", "")
        ).strip()
        os.environ.setdefault("BATONPASS_STORE", f"sqlite:///{ledger.path()}-store")
        _check(id)
        _chapter("A support ticket that ends in a refund, and a worker that dies halfway")
        _say(f"Model:  {model or 'scripted, so no key is needed. For a real one, add --model.'}")
        local = None if configured_address() else await stack.enter_async_context(local_server())
        address = local.address if local else None
        client = await Client.connect(address, task_queue=f"batonpass-demo-{id}")
        await register_attributes(client.temporal)
        _say(f"Server: Temporal, at {client.temporal.service_client.config.target_host}")
        story = Story(client, stack.enter_context(ExitStack()), folder / "worker.log")
        tree = await story.tell(id)
        _show_outcome(id, tree, story.has_killed)
        await _show_ui(client, id, local)


def _check(id: str) -> None:
    load_app(APP)._check()
    try:
        ledger.refunds(id)
    except (OSError, sqlite3.Error) as error:
        raise ConfigError(
            f"The ledger {ledger.path()} cannot be used: {error}. Set BATONPASS_DEMO_LEDGER."
        ) from None


class Story:
    run: Run[Any]
    worker: subprocess.Popen[bytes]

    def __init__(self, client: Client, stack: ExitStack, log: Path) -> None:
        self.client, self.stack, self.log = client, stack, log
        self.has_killed = False

    async def tell(self, id: str) -> Tree:
        await self._start_worker()
        _say(f"Worker: process {self.worker.pid}")
        _chapter("1. A customer writes in")
        self.run = await self.client.start("Support", TICKET, id=id)
        following = asyncio.create_task(follow(self.run, console, self._interlude))
        try:
            while not (await asyncio.wait([following], timeout=0.2))[0]:
                self._check_worker()
            tree = following.result()
        except BaseException:
            following.cancel()
            with suppress(RPCError):  # No worker will serve its task queue again.
                await self.run.handle.terminate(reason="the demo was stopped")
            raise
        await self.run.result()
        return tree

    async def _start_worker(self) -> None:
        command = [sys.executable, "-Pm", "batonpass.cli", "worker", APP]
        command += ["--task-queue", self.client.task_queue]
        log = self.stack.enter_context(self.log.open("w", encoding="utf-8"))
        self.worker = self.stack.enter_context(tethered(command, log, cwd=self.log.parent))
        while "Serving" not in self.log.read_text("utf-8"):
            self._check_worker()
            await asyncio.sleep(0.05)

    def _check_worker(self) -> None:
        if self.worker.poll() is not None:
            raise BatonpassError(f"The worker stopped: {self.log.read_text('utf-8').strip()}")

    async def _interlude(self, request: Request, has_ended: Callable[[], Awaitable[None]]) -> None:
        if not self.has_killed:
            _chapter("2. The worker dies while the refund waits for a yes")
            self.worker.kill()
            _say(f"Killed process {self.worker.pid} with SIGKILL (status {self.worker.wait()}).")
            await self._start_worker()
            self.has_killed = True
            _say(f"Started process {self.worker.pid}, which knows nothing of the run.")
            _chapter("3. A person decides")
        print_request(request)
        if has_terminal():
            try:
                answer = await ask(request, has_ended)
            except EOFError:
                raise click.Abort from None
        else:
            _say("There is no terminal to ask at, so the demo approves by itself.")
            answer = Answer(
                id=request.id, ok=True, by="demo", data=next(iter(request.choices), None)
            )
        if answer:
            await self.run.handle.signal("answer", answer.model_dump(exclude_defaults=True))
            _say(f"Sent the Temporal signal: answer {answer.encode().decode()}")
        _chapter("4. The new worker goes on from where the old one stopped")


def _show_outcome(id: str, tree: Tree, has_killed: bool) -> None:
    if not has_killed:
        _say("This model asked for no refund, so nothing waited and no worker was killed.")
    _chapter("Every step, from Temporal's history")
    for line in draw(tree, console):
        console.print(line)
    rows = ledger.refunds(id)
    _chapter(f"The ledger has {len(rows)} refund{'' if len(rows) == 1 else 's'} for this ticket")
    for row in rows:
        _say(f"${row['cents'] / 100:.2f} of {row['charge_id']}, approved by {row['approved_by']}")
    _say(f"It is the SQLite file {ledger.path()}")


async def _show_ui(client: Client, id: str, local: LocalServer | None) -> None:
    _chapter("See it in the Temporal UI")
    page = f"/namespaces/{quote(client.temporal.namespace, safe='')}/workflows/{id}"
    if local is None:
        return _say(f"It is at {page} in your server's UI. Here: batonpass show {id}")
    _say(local.ui_url + page)
    if local.own and has_terminal():
        with suppress(EOFError, asyncio.CancelledError):
            await read_line("The server is up until you press Enter.")
    if local.own:
        _say("The server has kept the run. Bring it back with `batonpass server`.")


def _chapter(title: str) -> None:
    console.print(f"\n{title}", style="bold")


def _say(text: str) -> None:
    console.print(harmless(text))
