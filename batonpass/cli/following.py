"""Printing a run's steps as they happen, and stopping at its requests."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from rich.console import Console

from batonpass.cli.render.lines import is_worth_a_line, line, without_echo
from batonpass.cli.render.replies import ReplyPrinter
from batonpass.cli.stuck import why_stuck
from batonpass.client.run import Run
from batonpass.tree import Tree
from batonpass.types.events import Event, RequestOpened, TextDelta, TextReset, TurnEnded
from batonpass.types.requests import Request

CHECK_SECONDS = 2

OnRequest = Callable[[Request, Callable[[], Awaitable[None]]], Awaitable[None]]
"""Gets a request, and a way to wait until it has ended elsewhere. No step is printed meanwhile."""


async def follow(run: Run[Any], console: Console, on_request: OnRequest | None = None) -> Tree:
    """Print each step until the run ends, and give the tree of them all."""
    tree, changed = Tree(), asyncio.Condition()
    unprinted: asyncio.Queue[Event | None] = asyncio.Queue()

    async def read() -> None:
        try:
            async for event in run.events():
                tree.add(event)
                unprinted.put_nowait(event)
                async with changed:
                    changed.notify_all()
        finally:
            unprinted.put_nowait(None)

    async def attend(request: Request) -> None:
        async def has_ended() -> None:
            async with changed:
                await changed.wait_for(lambda: not tree.is_open(request.id))

        if on_request and tree.is_open(request.id):
            await on_request(request, has_ended)

    reading = asyncio.create_task(read())
    notes_shown: list[str] = []
    printed: Event | None = None
    replies = ReplyPrinter(console)
    try:
        while True:
            try:
                async with asyncio.timeout(CHECK_SECONDS):
                    event = await unprinted.get()
            except TimeoutError:
                notes_shown, before = await why_stuck(run, tree), notes_shown
                for note in (note for note in notes_shown if note not in before):
                    replies.end_line()
                    console.print(note, style="yellow")
                continue
            if event is None:
                await reading
                return tree
            if isinstance(event, TextDelta | TextReset):
                replies.add(event)
                continue
            if isinstance(event, TurnEnded) and replies.end(event):
                printed, event = event, event.model_copy(update={"text": ""})
            if is_worth_a_line(event):
                replies.end_line()
                console.print(line(without_echo(event, printed)))
                printed = event
            if isinstance(event, RequestOpened):
                await attend(event.request)
    finally:
        replies.end_line()
        reading.cancel()
