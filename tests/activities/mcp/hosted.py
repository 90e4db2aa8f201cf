"""An MCP server on loopback in the test's own event loop, behind a gateway that it controls."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager

import uvicorn
from starlette.requests import Request
from starlette.responses import Response

from batonpass import MCPServer


@asynccontextmanager
async def connected(target, **options):
    server = MCPServer(target, **options)
    try:
        yield server
    finally:
        await server.close()


@asynccontextmanager
async def hosted(server, gateway=lambda method, headers: None, *, legacy=False):
    """Yields the URL. `gateway` sees each request, and may return a status to answer it with.

    With `legacy`, clients must fall back to the older protocol, which has sessions.
    """
    app = server.streamable_http_app()

    async def front(scope, receive, send):
        if scope["type"] != "http":
            return await app(scope, receive, send)
        request = Request(scope, receive)
        body = await request.body()
        method = json.loads(body).get("method") if body else request.method
        status = 400 if legacy and method == "server/discover" else gateway(method, request.headers)
        unread = [{"type": "http.request", "body": body}]

        async def replay():
            return unread.pop() if unread else await receive()

        await (Response(status_code=status) if status else app)(scope, replay, send)

    config = uvicorn.Config(front, log_config=None, interface="asgi3", timeout_graceful_shutdown=1)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        http = uvicorn.Server(config)
        serving = asyncio.create_task(http.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            http.should_exit = True
            await serving
