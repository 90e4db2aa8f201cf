"""Starting runs, finding them, and reading how they ended."""

import asyncio
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Query, Request, Response
from pydantic import StrictBool

from batonpass import Refused, RunFailed
from batonpass.types import Result, RunInfo, Status
from batonpass.web.access import Caller
from batonpass.web.api.bodies import Body, Name, Paged, Paging, RunId, RunOptions, allowed_options
from batonpass.web.api.endings import is_open
from batonpass.web.problems import Problem
from batonpass.web.site import site_of

router = APIRouter(prefix="/runs", tags=["Runs"])


class NewRun(RunOptions):
    input: str | None = None
    id: Name | None = None
    """Starting twice with one id gives the same run. Use the id in the reply from then on."""
    conversation_id: Name | None = None
    long_lived: StrictBool = False
    """After each answer, wait for the next message."""


class RunFilters(Paging):
    agent: str | None = None
    state: Literal["running", "suspended", "idle"] | None = None
    status: (
        Literal["running", "completed", "failed", "cancelled", "terminated", "timed_out"] | None
    ) = None
    root: str | None = None
    task: str | None = None
    group: str | None = None
    since: datetime | None = None
    children: bool = False


class Runs(Paged):
    runs: list[RunInfo]


class NoResult(Body):
    status: Literal["running", "failed", "cancelled", "terminated"]
    reason: str | None = None


@router.post("")
async def start_run(
    access: Caller, body: NewRun, idempotency_key: Annotated[Name | None, Header()] = None
) -> RunId:
    """Start a run. With an `id`, or else an `Idempotency-Key`, the call is safe to repeat."""
    options: dict[str, Any] = {"id": idempotency_key, "input": None} | allowed_options(access, body)
    try:
        return RunId(id=(await access.start(**options)).id)
    except Refused as refusal:
        raise Problem(422, "invalid", str(refusal)) from None


@router.get("")
async def list_runs(access: Caller, filters: Annotated[RunFilters, Query()]) -> Runs:
    """Runs, the open ones first. `children`, `root` or `task` brings in their children."""
    found = await access.runs(**dict(filters))
    return Runs(runs=found, next_page=found.next_page)


@router.get(
    "/{run:path}/result", responses={202: {"model": NoResult, "description": "It has not ended."}}
)
async def get_result(
    access: Caller,
    run: str,
    request: Request,
    response: Response,
    wait: Annotated[float, Query(ge=0, le=60, description="Seconds to wait for the end.")] = 0,
) -> Result | NoResult:
    """How the run ended: its result, or why it has none."""
    found, origin = await access.run_with_origin(run)
    if origin.root_id != run:
        raise Problem(422, "invalid", f"{run} is a child. Ask for the result of {origin.root_id}.")
    try:
        if not await is_open(found):
            return await found.result()
        if wait:
            with site_of(request).stream_for(access.identity), suppress(TimeoutError):
                return await asyncio.wait_for(found.result(), wait)
    except RunFailed as failure:
        return NoResult.model_validate({"status": failure.status, "reason": str(failure)})
    response.status_code = 202
    return NoResult(status="running")


@router.get("/{run:path}")
async def get_status(access: Caller, run: str) -> Status:
    """An agent's state, usage, tasks and decisions, as they are now. It needs a worker."""
    return await (await access.run(run)).status()
