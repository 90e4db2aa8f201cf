"""`batonpass approve`, `reject` and `answer`."""

import shlex
from collections.abc import Callable
from typing import Any

import click
from pydantic_core import to_json

from batonpass.cli.obstacles import warn_if_unserved
from batonpass.cli.options import json_value
from batonpass.cli.requests import print_request, wants_data
from batonpass.cli.terminal import asynchronous, console, harmless, json_option, os_user, print_json
from batonpass.client.client import Client
from batonpass.client.run import Run
from batonpass.types.artifacts import as_text
from batonpass.types.control import Receipt
from batonpass.types.errors import Refused
from batonpass.types.requests import Request

QUEUED = "Queued: no worker replied. Once one is up, the first valid answer counts."

always_option = click.option(
    "--always", is_flag=True, help="Also for this tool's other calls in the run, now and later."
)


def _answer_options(command: Callable[..., None]) -> Callable[..., None]:
    reason = click.option("--reason", help="Why. It is recorded, and a model reads a rejection's.")
    by = click.option("--by", default=os_user, help="Who answers. By default, your user name.")
    return reason(by(json_option(command)))


@click.command()
@click.argument("run")
@click.argument("request", required=False)
@click.option(
    "--arguments",
    callback=json_value,
    metavar="JSON",
    help="Replace the arguments that this object names.",
)
@always_option
@_answer_options
@asynchronous
async def approve(
    run: str, request: str | None, arguments: Any, as_json: bool, **options: Any
) -> None:
    """Approve a request of RUN. REQUEST can be left out if RUN has just one."""
    if not isinstance(arguments, dict | None):
        raise click.UsageError('--arguments must be a JSON object, such as {"amount": 5}.')
    waiting, id, asked = await _choose(run, request)
    if asked and wants_data(asked):
        command = shlex.join(["batonpass", "answer", run, id])
        what = " or ".join(shlex.quote(as_text(choice)) for choice in asked.choices) or "it"
        raise Refused(f"This request needs an answer, not a yes. Give {what} to `{command}`.")
    receipt = await waiting.approve(id, arguments=arguments, **options)
    await _report(waiting, receipt, asked, "Approved", as_json)


@click.command()
@click.argument("run")
@click.argument("request", required=False)
@always_option
@_answer_options
@asynchronous
async def reject(run: str, request: str | None, as_json: bool, **options: Any) -> None:
    """Reject a request of RUN. REQUEST can be left out if RUN has just one."""
    waiting, id, asked = await _choose(run, request)
    await _report(waiting, await waiting.reject(id, **options), asked, "Rejected", as_json)


@click.command()
@click.argument("run")
@click.argument("words", nargs=-1, metavar="[REQUEST] [TEXT]")
@click.option(
    "--data",
    callback=json_value,
    metavar="JSON",
    help="In place of TEXT, for a request that wants a type.",
)
@_answer_options
@asynchronous
async def answer(
    run: str, words: tuple[str, ...], data: Any, as_json: bool, **options: Any
) -> None:
    """Answer a question of RUN. REQUEST can be left out if RUN has just one."""
    given = words if data is None else (*words, data)
    if len(given) not in (1, 2):
        raise click.UsageError("Give one answer: TEXT, in quotes, or --data.")
    *named, value = given
    waiting, id, asked = await _choose(run, named[0] if named else None)
    if value == id:
        raise click.UsageError(f"{id} is the request's id. Give the answer after it.")
    await _report(waiting, await waiting.answer(id, value, **options), asked, "Answered", as_json)


async def _choose(run: str, id: str | None) -> tuple[Run[Any], str, Request | None]:
    """The run, the id to answer, and its request if that is open. If not, the run will say why."""
    waiting = (await Client.connect()).get(run)
    requests = {request.id: request for request in await waiting.pending()}
    if id is None and not requests:
        raise Refused(f"{run} has no open request. `batonpass show` has its decisions.")
    if id is None and len(requests) > 1:
        choices = ", ".join(f"{each.id} ({each.tool})" for each in requests.values())
        raise Refused(f"{run} has {len(requests)} open requests. Name one: {choices}.")
    id = next(iter(requests)) if id is None else id
    return waiting, id, requests.get(id)


async def _report(
    run: Run[Any], receipt: Receipt, asked: Request | None, verb: str, as_json: bool
) -> None:
    if as_json:
        print_json(receipt.model_dump(mode="json", include={"outcome", "decision"}))
    else:
        _print_receipt(receipt, asked, verb)
    if receipt.outcome == "queued":
        await warn_if_unserved(run)


def _print_receipt(receipt: Receipt, asked: Request | None, verb: str) -> None:
    decision = receipt.decision
    if request := decision.request if decision else asked:
        print_request(request)
    if decision is None:
        console.print(QUEUED)
        if asked is None:
            console.print("No open request has this id now, so it may well be ignored.")
        elif asked.expires_at:
            console.print("If none is up before the request expires, the answer is late.")
    elif decision.edited:
        console.print(f"{verb}, with {harmless(to_json(decision.arguments).decode())}.")
    else:
        console.print(f"{verb}{', always' if decision.always else ''}.")
