"""`batonpass approve`, `reject` and `answer`."""

from collections.abc import Callable
from typing import Any

import click
from pydantic_core import from_json, to_json

from batonpass.cli.requests import print_request
from batonpass.cli.terminal import asynchronous, console, harmless, json_option, os_user, print_json
from batonpass.client.client import Client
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
@click.option("--arguments", metavar="JSON", help="Replace the arguments that this object names.")
@always_option
@_answer_options
@asynchronous
async def approve(
    run: str, request: str | None, arguments: str | None, as_json: bool, **options: Any
) -> None:
    """Approve a request of RUN. REQUEST can be left out if RUN has just one."""
    edits = None if arguments is None else _parse(arguments, "--arguments")
    if arguments is not None and not isinstance(edits, dict):
        raise Refused('--arguments must be a JSON object, such as {"amount": 5}.')
    client = await Client.connect()
    id, asked = await _choose(client, run, request)
    receipt = await client.get(run).approve(id, arguments=edits, **options)
    _report(receipt, asked, "Approved", as_json)


@click.command()
@click.argument("run")
@click.argument("request", required=False)
@always_option
@_answer_options
@asynchronous
async def reject(run: str, request: str | None, as_json: bool, **options: Any) -> None:
    """Reject a request of RUN. REQUEST can be left out if RUN has just one."""
    client = await Client.connect()
    id, asked = await _choose(client, run, request)
    _report(await client.get(run).reject(id, **options), asked, "Rejected", as_json)


@click.command()
@click.argument("run")
@click.argument("words", nargs=-1, metavar="[REQUEST] [TEXT]")
@click.option("--data", metavar="JSON", help="In place of TEXT, for a request that wants a type.")
@_answer_options
@asynchronous
async def answer(
    run: str, words: tuple[str, ...], data: str | None, as_json: bool, **options: Any
) -> None:
    """Answer a question of RUN. REQUEST can be left out if RUN has just one."""
    *named, value = words or [None] if data is None else [*words, _parse(data, "--data")]
    if value is None or len(named) > 1:
        raise click.UsageError("Give one answer: TEXT, in quotes, or --data.")
    client = await Client.connect()
    id, asked = await _choose(client, run, named[0] if named else None)
    if value == id:
        raise click.UsageError(f"{id} is the request's id. Give the answer after it.")
    _report(await client.get(run).answer(id, value, **options), asked, "Answered", as_json)


def _parse(text: str, option: str) -> Any:
    try:
        return from_json(text.encode(), allow_inf_nan=False)
    except ValueError as error:
        raise Refused(f"{option} is not JSON: {error}") from None


async def _choose(client: Client, run: str, id: str | None) -> tuple[str, Request | None]:
    """The id to answer, and its request if that is open. If not, the run will say why."""
    requests = {request.id: request for request in await client.get(run).pending()}
    if id is None and not requests:
        raise Refused(f"{run} has no open request. `batonpass show` has its decisions.")
    if id is None and len(requests) > 1:
        choices = ", ".join(f"{each.id} ({each.tool})" for each in requests.values())
        raise Refused(f"{run} has {len(requests)} open requests. Name one: {choices}.")
    id = next(iter(requests)) if id is None else id
    return id, requests.get(id)


def _report(receipt: Receipt, asked: Request | None, verb: str, as_json: bool) -> None:
    if as_json:
        return print_json(receipt.model_dump(mode="json", include={"outcome", "decision"}))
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
