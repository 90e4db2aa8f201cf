"""`batonpass answer`."""

from typing import Any

import click

from batonpass.cli.answering import answer_options, choose_request, report
from batonpass.cli.options import json_value
from batonpass.cli.terminal import asynchronous


@click.command()
@click.argument("run")
@click.argument("words", nargs=-1, metavar="[REQUEST] [TEXT]")
@click.option(
    "--data",
    callback=json_value,
    metavar="JSON",
    help="In place of TEXT, for a request that wants a type.",
)
@answer_options
@asynchronous
async def answer(
    run: str, words: tuple[str, ...], data: Any, as_json: bool, **options: Any
) -> None:
    """Answer a question of RUN. REQUEST can be left out if RUN has just one."""
    values = words if data is None else (*words, data)
    if len(values) not in (1, 2):
        raise click.UsageError("Give one answer: TEXT, in quotes, or --data.")
    *named, value = values
    waiting, id, asked = await choose_request(run, named[0] if named else None)
    if value == id:
        raise click.UsageError(f"{id} is the request's id. Give the answer after it.")
    await report(waiting, await waiting.answer(id, value, **options), asked, "Answered", as_json)
