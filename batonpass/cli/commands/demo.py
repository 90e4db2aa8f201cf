"""`batonpass demo`."""

import asyncio
import os
import secrets
import sqlite3
import subprocess
import sys
import uuid
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, ExitStack, suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar
from urllib.parse import quote

import click
from temporalio.service import RPCError

from batonpass.cli.asking import ask, has_terminal, read_line
from batonpass.cli.following import follow
from batonpass.cli.render.drawing import draw
from batonpass.cli.render.requests import print_request
from batonpass.cli.terminal import asynchronous, console, harmless, stop_requested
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

T = TypeVar("T")

APP, SHOWCASE = "batonpass.demo.app", "batonpass.demo.showcase"
INSTALL_WEB = "pip install 'batonpass[web]'"


@click.command()
@click.option("--model", metavar="PROVIDER:NAME", help="By default BATONPASS_MODEL, else a script.")
@click.option("--web", is_flag=True, help="Stay up, with a few varied runs to try in the browser.")
@asynchronous
async def demo(model: str | None, web: bool) -> None:
    """Take a support ticket through to a refund, killing the worker on the way.

    With no terminal, it approves the refund by itself.
    """
    if web and not _has_pages():
        raise ConfigError(f"`batonpass demo --web` needs the extra web: {INSTALL_WEB}.")
    id = f"{'demo' if web else 'ticket'}-{uuid.uuid4().hex[:6]}"
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        # In the environment, since the worker processes read them there.
        os.environ["BATONPASS_MODEL"] = model = (
            model or os.environ.get("BATONPASS_MODEL", "")
        ).strip()
        os.environ.setdefault("BATONPASS_STORE", f"sqlite:///{ledger.path()}-store")
        if web:
            os.environ["BATONPASS_SIGNING_KEY"] = secrets.token_urlsafe(32)
        _check(id)
        _chapter(
            "A shop's agents, and the requests that wait for you"
            if web
            else "A support ticket that ends in a refund, and a worker that dies halfway"
        )
        _say(f"Model:  {model or 'scripted, so no key is needed. For a real one, add --model.'}")
        local = None if configured_address() else await stack.enter_async_context(local_server())
        address = local.address if local else None
        client = await Client.connect(address, task_queue=f"batonpass-demo-{id}")
        await register_attributes(client.temporal)
        _say(f"Server: Temporal, at {client.temporal.service_client.config.target_host}")
        worker = Worker(SHOWCASE if web else APP, client, stack.enter_context(ExitStack()), folder)
        await worker.start()
        _say(f"Worker: process {worker.process.pid}")
        url = None
        if (web or has_terminal()) and _has_pages():
            from batonpass.demo import browser

            ui = local.ui_url if local else None
            url = await stack.enter_async_context(browser.pages(client, id, ui))
            if web:
                stack.push_async_callback(browser.stop_runs, client, id)
                await worker.watching(browser.start_runs(client, id))
                stop = stop_requested()
                _chapter(f"Open {url}")
                _say("You are in the group finance. Press Ctrl-C to stop.")
                await worker.watching(stop.wait())
                return
        story = Story(client, worker, url)
        _show_outcome(id, await story.tell(id), story.has_killed)
        await _show_ui(client, id, local, story.was_answered_elsewhere)


def _has_pages() -> bool:
    """Whether the extra `web` is installed."""
    try:
        import_module("batonpass.demo.browser")
    except ModuleNotFoundError:
        return False
    return True


def _check(id: str) -> None:
    load_app(APP)._check()
    try:
        ledger.refunds(id)
    except (OSError, sqlite3.Error) as error:
        raise ConfigError(
            f"The ledger {ledger.path()} cannot be used: {error}. Set BATONPASS_DEMO_LEDGER."
        ) from None


class Worker:
    """The worker process, which the story kills and starts again."""

    process: subprocess.Popen[bytes]

    def __init__(self, app: str, client: Client, stack: ExitStack, folder: Path) -> None:
        self._command = [sys.executable, "-Pm", "batonpass.cli", "worker", app]
        self._command += ["--task-queue", client.task_queue]
        self._stack, self._log = stack, folder / "worker.log"

    async def start(self) -> None:
        log = self._stack.enter_context(self._log.open("w", encoding="utf-8"))
        self.process = self._stack.enter_context(tethered(self._command, log, cwd=self._log.parent))
        while "Serving" not in self._log.read_text("utf-8"):
            self._check()
            await asyncio.sleep(0.05)

    async def watching(self, work: Awaitable[T]) -> T:
        """Raises if the worker stops first, since Temporal would wait for another for ever."""
        task = asyncio.ensure_future(work)
        try:
            while not (await asyncio.wait([task], timeout=0.2))[0]:
                self._check()
            return task.result()
        finally:
            task.cancel()

    def _check(self) -> None:
        if self.process.poll() is not None:
            raise BatonpassError(f"The worker stopped: {self._log.read_text('utf-8').strip()}")


class Story:
    run: Run[Any]

    def __init__(self, client: Client, worker: Worker, pages_url: str | None) -> None:
        self.client, self.worker, self.pages_url = client, worker, pages_url
        self.has_killed = self.was_answered_elsewhere = False

    async def tell(self, id: str) -> Tree:
        _chapter("1. A customer writes in")
        self.run = await self.client.start("Support", TICKET, id=id, label=id)
        try:
            tree = await self.worker.watching(follow(self.run, console, self._interlude))
        except BaseException:
            with suppress(RPCError):  # No worker will serve its task queue again.
                await self.run.handle.terminate(reason="the demo was stopped")
            raise
        await self.run.result()
        return tree

    async def _interlude(self, request: Request, has_ended: Callable[[], Awaitable[None]]) -> None:
        if not self.has_killed:
            _chapter("2. The worker dies while the refund waits for a yes")
            process = self.worker.process
            process.kill()
            _say(f"Killed process {process.pid} with SIGKILL (status {process.wait()}).")
            await self.worker.start()
            self.has_killed = True
            _say(f"Started process {self.worker.process.pid}, which knows nothing of the run.")
            _chapter("3. A person decides")
        print_request(request)
        if has_terminal():
            if self.pages_url:
                _say(f"Answer here, or in your browser: {request.link(self.pages_url)}")
            else:
                _say(f"To be able to answer in your browser too: {INSTALL_WEB}")
            try:
                answer = await ask(request, has_ended)
            except EOFError:
                raise click.Abort from None
            self.was_answered_elsewhere = answer is None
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


async def _show_ui(client: Client, id: str, local: LocalServer | None, is_in_browser: bool) -> None:
    _chapter("See it in the Temporal UI")
    page = f"/namespaces/{quote(client.temporal.namespace, safe='')}/workflows/{id}"
    if local:
        _say(local.ui_url + page)
    else:
        _say(f"It is at {page} in your server's UI. Here: batonpass show {id}")
    is_own = local and local.own
    if (is_own or is_in_browser) and has_terminal():
        with suppress(EOFError, asyncio.CancelledError):
            await read_line("The server is up until you press Enter.")
    if is_own:
        _say("The server has kept the run. Bring it back with `batonpass server`.")


def _chapter(title: str) -> None:
    console.print(f"\n{title}", style="bold")


def _say(text: str) -> None:
    console.print(harmless(text))
