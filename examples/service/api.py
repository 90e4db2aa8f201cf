"""A FastAPI service that starts runs and takes approvals. It imports no agent and keeps no state.

batonpass server
batonpass worker support.py
uvicorn api:app                 # then open http://127.0.0.1:8000/docs
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Header, Path, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, StrictBool

from batonpass import Client, Refused, Run, RunFailed, RunNotFound
from batonpass.types import Request

REFUND_LIMITS = {"acme": 50, "globex": 500}
NAME = r"^[\w.-]{1,64}$"

# Set these from your own authentication. batonpass records `by`, and does not check it.
Tenant = Annotated[str, Header(alias="X-Tenant", pattern=NAME)]
User = Annotated[str, Header(alias="X-User", max_length=200)]


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.client = await Client.connect()
    yield


app = FastAPI(title="Support", lifespan=lifespan)


def run_of(ticket: Annotated[str, Path(pattern=NAME)], tenant: Tenant) -> Run[str]:
    """The id holds the tenant, so no tenant can name another's run."""
    client: Client = app.state.client
    return client.get(f"{tenant}:{ticket}")


Ticket = Annotated[Run[str], Depends(run_of)]


class Message(BaseModel):
    text: str


class Verdict(BaseModel, extra="forbid"):
    ok: StrictBool
    reason: str | None = None
    arguments: dict[str, Any] | None = None


class Inbox(BaseModel):
    requests: list[Request]
    next_page: str | None


@app.put("/tickets/{ticket}", status_code=202)
async def open_ticket(run: Ticket, message: Message, tenant: Tenant) -> None:
    """Safe to repeat: an id starts one run."""
    metadata = {"refund_limit": REFUND_LIMITS.get(tenant, 0)}
    await run.client.start("Support", message.text, id=run.id, label=tenant, metadata=metadata)


@app.get("/tickets/{ticket}")
async def read_ticket(run: Ticket) -> dict[str, Any]:
    """Waits up to 20 seconds for a request or the end."""
    try:
        if requests := await run.pending() or await run.wait(timeout=20):
            return {"status": "waiting", "requests": requests}
        result = await run.result()
    except TimeoutError:
        return {"status": "running"}
    except RunFailed as failure:
        return {"status": failure.status}
    return {"status": result.status, "output": result.output, "decisions": result.decisions}


@app.get("/requests")
async def read_inbox(tenant: Tenant, page: str | None = None) -> Inbox:
    found = await app.state.client.pending(label=tenant, page=page)
    return Inbox(requests=found, next_page=found.next_page)


@app.post("/tickets/{ticket}/requests/{id}")
async def decide(run: Ticket, id: str, verdict: Verdict, user: User) -> Response:
    """200 if the answer counted, 202 if it is queued for a worker, 409 if it was refused."""
    if verdict.ok:
        receipt = await run.approve(id, arguments=verdict.arguments, reason=verdict.reason, by=user)
    else:
        receipt = await run.reject(id, verdict.reason, by=user)
    return JSONResponse({"outcome": receipt.outcome}, 202 if receipt.outcome == "queued" else 200)


@app.exception_handler(Refused)
async def refused(_: object, error: Refused) -> Response:
    return JSONResponse({"detail": str(error)}, 404 if isinstance(error, RunNotFound) else 409)
