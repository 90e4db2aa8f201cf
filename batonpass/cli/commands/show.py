"""`batonpass show`."""

import asyncio
from typing import Any

import click
from rich.console import Group
from rich.live import Live
from rich.text import Text

from batonpass.cli.following import CHECK_SECONDS, follow
from batonpass.cli.render.drawing import draw
from batonpass.cli.render.transcript import print_transcript
from batonpass.cli.stuck import why_stuck
from batonpass.cli.terminal import asynchronous, console, json_option, print_json
from batonpass.client.client import Client
from batonpass.client.events.stream import stream
from batonpass.client.run import Run
from batonpass.tree import Tree
from batonpass.types.errors import ConfigError

FRAME_SECONDS = 0.25


@click.command()
@click.argument("run")
@click.option("--follow", "-f", "following", is_flag=True, help="Keep up until the run ends.")
@click.option("--transcript", is_flag=True, help="Print the agent's whole conversation instead.")
@json_option
@asynchronous
async def show(run: str, following: bool, transcript: bool, as_json: bool) -> None:
    """Draw the agents, tasks, tools and requests of RUN, or of a child. It needs no worker."""
    if following and transcript:
        raise click.UsageError("Give --follow or --transcript, not both.")
    shown = (await Client.connect()).get(run)
    if transcript:
        entries = await shown.transcript()
        print_json(entries) if as_json else print_transcript(entries)
    elif not following:
        await _print_tree(shown, as_json)
    elif as_json:
        async for event in shown.events():
            print_json(event)
    elif console.is_terminal:
        await _redraw(shown)
        await _print_tree(shown, as_json)
    else:
        await follow(shown, console)


async def _print_tree(run: Run[Any], as_json: bool) -> None:
    unreadable: list[ConfigError] = []
    events = stream(run.client, run.id, follow=False, unreadable=unreadable)
    tree = Tree([event async for event in events])
    notes = await why_stuck(run, tree)
    if as_json:
        print_json({"tree": [top.as_json() for top in tree.top], "obstacles": notes})
    else:
        for row in _picture(tree, notes):
            console.print(row)
    if unreadable:
        raise ConfigError(f"The later steps of the run cannot be read. {unreadable[0]}")


def _picture(tree: Tree, notes: list[str]) -> list[Text]:
    return [*draw(tree, console), *(Text(note, "yellow") for note in notes)]


async def _redraw(run: Run[Any]) -> None:
    """The heading, and as much of the tree's end as fits the screen."""
    tree, clock = Tree(), asyncio.get_running_loop().time

    async def grow() -> None:
        async for event in run.events():
            tree.add(event)

    growing, checked = asyncio.create_task(grow()), 0.0
    notes: list[str] = []
    with Live(console=console, auto_refresh=False, transient=True) as live:
        while not (await asyncio.wait([growing], timeout=FRAME_SECONDS))[0]:
            if clock() - checked > CHECK_SECONDS:
                notes, checked = await why_stuck(run, tree), clock()
            rows = _picture(tree, notes)
            live.update(Group(*rows[:1], *rows[1:][-max(console.height - 4, 1) :]), refresh=True)
    growing.result()
