"""The demo's pages, and the runs that `batonpass demo --web` fills them with."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import Any

import uvicorn
from temporalio.service import RPCError

from batonpass import Client, File, Person, Run
from batonpass.demo.script import TICKET
from batonpass.web import Grant, Loopback, create_app

INVOICE = b"item,quantity,price\nDesk lamp,40,27.50\nFloor lamp,12,61.00\nFreight,1,85.00\n"
COLLEAGUE = Person(id="demo-colleague", groups=["finance"])


class _Server(uvicorn.Server):
    def capture_signals(self) -> Any:
        return nullcontext()  # Ctrl-C is for the demo to handle.


@asynccontextmanager
async def pages(client: Client, label: str, temporal_ui: str | None) -> AsyncIterator[str]:
    """Serves the runs that have this label, on a free port of loopback, and gives the address."""
    grant = Grant(roles=["approve", "operate"], labels=[label])
    local = Loopback("demo", ["finance"])
    app = create_app(client, sign_in=local, grants=lambda _: grant, temporal_ui=temporal_ui)
    config = uvicorn.Config(
        app, log_config=None, lifespan="off", proxy_headers=False, timeout_graceful_shutdown=1
    )
    server = _Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            # Or else an open page's stream would hold the end up, and leave a traceback.
            for connection in list(server.server_state.connections):
                connection.transport.close()
            await asyncio.wait([serving])


async def start_runs(client: Client, label: str) -> None:
    """One for each agent of the showcase. It returns once they all wait for a person."""
    suffix = label.rpartition("-")[2]

    async def start(name: str, agent: str, input: str, *files: File) -> Run[Any]:
        id = f"{name}-{suffix}"
        run = await client.start(agent, input, id=id, label=label, files=files, stream=True)
        await run.wait()
        return run

    greeting = "Hello, what can you do?"
    await client.spawn("Concierge", greeting, id=f"chat-{suffix}", label=label, stream=True)
    settled = await start("earlier-ticket", "Support", TICKET)
    await asyncio.gather(
        start("prices", "Research", "Compare our lamps' prices with those of other shops."),
        start("sales", "Bookkeeping", "Export the sales for March."),
        start("parcel", "Shipping", "Send order B-2207 again."),
        start("return", "Returns", "Decide what to do about the return of order C-310."),
    )
    invoice = await start(
        "invoice", "Payables", "Please pay this invoice.", File(name="invoice.csv", data=INVOICE)
    )
    await start("ticket", "Support", TICKET)
    for request in await invoice.pending():
        await invoice.approve(request.id, person=COLLEAGUE, reason="It matches the order.")
    for request in await settled.pending():
        await settled.approve(request.id, person=COLLEAGUE, reason="Both charges are there.")


async def stop_runs(client: Client, label: str) -> None:
    """No worker will serve the demo's task queue again."""
    with suppress(RPCError):
        for run in await client.list(label=label, status="running", limit=1000):
            with suppress(RPCError):
                await client.get(run.id).handle.terminate(reason="the demo was stopped")
