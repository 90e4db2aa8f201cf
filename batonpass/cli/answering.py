"""What is shared by `batonpass approve`, `reject` and `answer`."""

from collections.abc import Callable
from typing import Any

import click
from pydantic_core import to_json

from batonpass.cli.options import person_options
from batonpass.cli.render.requests import print_request
from batonpass.cli.stuck import warn_if_no_worker
from batonpass.cli.terminal import console, harmless, json_option, os_user, print_json
from batonpass.client.client import Client
from batonpass.client.run import Run
from batonpass.types.control import Receipt
from batonpass.types.errors import Refused
from batonpass.types.requests import Request

QUEUED = "Queued: no worker replied. Once one is up, the first valid answer counts."

always_option = click.option(
    "--always", is_flag=True, help="Also for this tool's other calls in the run, now and later."
)


def answer_options(command: Callable[..., None]) -> Callable[..., None]:
    reason = click.option("--reason", help="Why. It is recorded, and a model reads a rejection's.")
    by = click.option("--by", default=os_user, help="Who answers. By default, your user name.")
    person = person_options("Sign the answer for this person, with BATONPASS_SIGNING_KEY.")
    return reason(by(person(json_option(command))))


async def choose_request(run: str, id: str | None) -> tuple[Run[Any], str, Request | None]:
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


async def report(
    run: Run[Any], receipt: Receipt, asked: Request | None, verb: str, as_json: bool
) -> None:
    if as_json:
        fields = {"outcome", "decision", *(["request"] if receipt.request else [])}
        print_json(receipt.model_dump(mode="json", include=fields))
    else:
        _print_receipt(receipt, asked, verb)
    if receipt.outcome == "queued":
        await warn_if_no_worker(run)


def _print_receipt(receipt: Receipt, asked: Request | None, verb: str) -> None:
    decision = receipt.decision
    if request := decision.request if decision else receipt.request or asked:
        print_request(request)
    if receipt.request:
        console.print("Your answer is counted. The request waits for more.")
    elif decision is None:
        console.print(QUEUED)
        if asked is None:
            console.print("No open request has this id now, so it may well be ignored.")
        elif asked.expires_at:
            console.print("If none is up before the request expires, the answer is late.")
    elif decision.edited and not decision.ok:
        edited = harmless(to_json(decision.arguments).decode())
        console.print(f"Edited to {edited}. A new request starts the count afresh.")
    elif decision.edited:
        console.print(f"{verb}, with {harmless(to_json(decision.arguments).decode())}.")
    else:
        console.print(f"{verb}{', always' if decision.always else ''}.")
