"""Open requests and their answers."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from pydantic import Field, StrictBool, ValidationError

from batonpass import Answer
from batonpass.types import Receipt, Request
from batonpass.web import answering
from batonpass.web.access import Caller
from batonpass.web.api.bodies import Body, Name, Paged, Paging
from batonpass.web.api.commands import QUEUED, with_status
from batonpass.web.problems import Problem, describe_invalid

router = APIRouter(tags=["Requests"])

Kind = Literal["approval", "question", "input", "authorization", "unknown_outcome", "error"]


class RequestFilters(Paging):
    agent: str | None = None
    kind: Kind | None = None
    mine: bool = False
    """Only those that the caller may answer, and has not answered yet."""


class Requests(Paged):
    requests: list[Request]


class NewAnswer(Body):
    run: str = Field(min_length=1)
    """The request's `root_id`."""
    id: Name
    """The request's id."""
    ok: StrictBool
    """True to approve or to answer, and false to reject."""
    arguments: dict[str, Any] | None = None
    """Replace those of the request's arguments that they name."""
    data: Any = None
    """The reply to a question, or to a tool that asked for input."""
    reason: str | None = None
    always: StrictBool = False
    """Also settle the tool's other approvals in this run in the same way."""


@router.get("/requests")
async def list_requests(access: Caller, filters: Annotated[RequestFilters, Query()]) -> Requests:
    """The open requests of at most `limit` runs, newest run first."""
    found = await access.requests(**dict(filters))
    return Requests(requests=found, next_page=found.next_page)


@router.get("/runs/{run:path}/requests")
async def list_requests_of_run(access: Caller, run: str) -> Requests:
    """The open requests of this agent and of all under it."""
    return Requests(requests=await (await access.run(run)).pending(), next_page=None)


@router.post("/answers", responses=QUEUED)
async def answer(access: Caller, body: NewAnswer, response: Response) -> Receipt:
    """Answer a request as the signed-in caller. It needs the role `approve`."""
    try:
        given = Answer(**{name: value for name, value in body if name != "run"})
    except ValidationError as error:
        raise Problem(422, "invalid", describe_invalid(error.errors())) from None
    return with_status(await answering.answer(access, body.run, given), response)
