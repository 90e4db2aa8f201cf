"""A pytest plugin that serves the web app on loopback, and the people who use it.

    async with serve(agent, model=script) as client, web(client) as site:
        await site.as_("acme-approver").get("/api/requests")

A person's id says their grant: LABEL-ROLE, where the label `all` stands for every label. Any other
id is signed in with no grant. Pass `sign_in=None, grants=None` for the app with no sign-in.
"""

import asyncio
import socket
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext

import httpx
import pytest

from tests.waiting import eventually

ROLES = {"viewer": "view", "approver": "approve", "operator": "operate"}


async def grants_by_id(identity):
    from batonpass.web import Grant

    label, *words = identity.id.split("-")
    roles = [ROLES[word] for word in words if word in ROLES]
    if label == "all":
        return Grant(roles=roles, all_labels=True)
    return Grant(roles=roles, labels=label.split("+"))


def headers_of(id, *groups):
    """What the trusted proxy would send for this person."""
    return {"X-Forwarded-User": id, "X-Forwarded-Groups": ",".join(groups)}


class Served:
    def __init__(self, app, url, stack):
        self.app, self.url, self._stack = app, url, stack

    def http(self, **options):
        """An HTTP client with no sign-in, which is closed when the server stops."""
        client = httpx.AsyncClient(
            base_url=self.url, timeout=60, trust_env=False, verify=False, **options
        )
        self._stack.push_async_callback(client.aclose)
        return client

    def as_(self, id, *groups):
        return self.http(headers=headers_of(id, *groups))


def in_process(app, peer="127.0.0.1"):
    """A client whose requests seem to come from `peer`. No socket is opened."""
    transport = httpx.ASGITransport(app, client=(peer, 1))
    return httpx.AsyncClient(transport=transport, base_url="http://localhost:8000")


def listening():
    """A socket on a free port of loopback, and its URL."""
    listener = socket.create_server(("127.0.0.1", 0))
    return listener, f"http://127.0.0.1:{listener.getsockname()[1]}"


@asynccontextmanager
async def served(app, listener):
    """Serve any ASGI app on this event loop."""
    import uvicorn

    config = uvicorn.Config(app, log_config=None, proxy_headers=False, timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    server.capture_signals = nullcontext
    task = asyncio.create_task(server.serve([listener]))
    try:
        await eventually(lambda: server.started or task.done())
        yield
    finally:
        server.should_exit = True
        await task


@asynccontextmanager
async def web_app(client, *, prefix="", **options):
    """`options` are those of `create_app`. `sign_in_at` makes the sign-in from the app's URL."""
    from fastapi import FastAPI

    from batonpass.web import TrustedProxy, create_app

    listener, url = listening()
    proxy = TrustedProxy(groups_header="X-Forwarded-Groups", addresses=["127.0.0.1"])
    if sign_in_at := options.pop("sign_in_at", None):
        options["sign_in"] = sign_in_at(url + prefix)
    app = outer = create_app(client, **{"sign_in": proxy, "grants": grants_by_id} | options)
    if prefix:
        outer = FastAPI()
        outer.mount(prefix, app)
    async with served(outer, listener), AsyncExitStack() as stack:
        yield Served(app, url + prefix, stack)


@pytest.fixture
def web():
    return web_app
