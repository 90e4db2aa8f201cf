"""Steering a run. Each of these needs the role `operate`."""

from typing import Any, Self

from fastapi import APIRouter, Response
from pydantic import Field, StrictBool, model_validator

from batonpass import Budget
from batonpass.types import Receipt
from batonpass.web.access import Caller
from batonpass.web.api.bodies import Body, Files, Name, RunId, Text, allowed_options
from batonpass.web.api.endings import is_open
from batonpass.web.problems import Problem

router = APIRouter(prefix="/runs/{run:path}", tags=["Commands"])

QUEUED: dict[int | str, dict[str, Any]] = {
    202: {"model": Receipt, "description": "No worker is up. It takes effect when one is."}
}


class NewMessage(Body):
    text: Text = ""
    files: Files = []
    id: Name | None = None
    """A second message with this id is dropped, which makes the call safe to repeat."""
    wake: StrictBool = True
    withdraw: StrictBool = False

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.text or self.files):
            raise ValueError("a message needs a text or a file")
        return self


class Delivery(Body):
    name: Name
    """What the tool passed to `ctx.defer`."""
    data: Any


class Cancel(Body):
    reason: str = Field(default="", max_length=1000)
    """Temporal keeps it unencrypted."""


class Retry(Body):
    model: Name | None = None
    budget: Budget | None = None
    force: StrictBool = False
    """Go on even if the run's conversation has moved on."""


def with_status(receipt: Receipt, response: Response) -> Receipt:
    response.status_code = 202 if receipt.outcome == "queued" else 200
    return receipt


@router.post("/messages", responses=QUEUED)
async def send(access: Caller, run: str, body: NewMessage, response: Response) -> Receipt:
    """Leave a message, which the agent reads before its next turn."""
    agent = await access.run(run, "operate")
    return with_status(await agent.send(**dict(body), by=access.identity.id), response)


@router.post("/deliveries", responses=QUEUED)
async def deliver(access: Caller, run: str, body: Delivery, response: Response) -> Receipt:
    """Give the result of an outside job. It is safe to repeat."""
    waiting = await access.run(run, "operate")
    return with_status(await waiting.deliver(body.name, body.data), response)


@router.post("/interrupt", responses=QUEUED)
async def interrupt(access: Caller, run: str, response: Response) -> Receipt:
    """Stop what the agent is doing. It goes idle."""
    return with_status(await (await access.run(run, "operate")).interrupt(), response)


@router.post("/close", responses=QUEUED)
async def close(access: Caller, run: str, response: Response) -> Receipt:
    """Interrupt the agent and end it."""
    return with_status(await (await access.run(run, "operate")).close(), response)


@router.post("/cancel", status_code=202)
async def cancel(access: Caller, run: str, body: Cancel | None = None) -> RunId:
    """Ask the whole tree to stop. Its results so far are kept, for a retry."""
    stopping = await access.run(run, "operate")
    if not await is_open(stopping):
        raise Problem(409, "refused", f"Run {run} has ended.")
    await stopping.cancel(body.reason if body else "")
    return RunId(id=run)


@router.post("/retry")
async def retry(access: Caller, run: str, body: Retry | None = None) -> RunId:
    """Continue a failed, cancelled, terminated or incomplete run, repeating nothing."""
    stopped = await access.run(run, "operate")
    options = allowed_options(access, body or Retry())
    await stopped.retry(if_moved_on="warn" if options.pop("force") else "refuse", **options)
    return RunId(id=run)
