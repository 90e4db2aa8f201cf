"""An MCP server for tests: `python mcp_server.py LEDGER [PORT]`. Without a port, it uses stdio.

Each effect is a line in the file LEDGER. Over HTTP, it wants the bearer token in TOKEN.
"""

import os
import sys
from pathlib import Path

import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from starlette.responses import Response

server = MCPServer("bank", log_level="ERROR")
ledger = Path(sys.argv[1])


def record(line):
    with ledger.open("a") as file:
        print(line, file=file)


@server.tool()
def pid() -> int:
    return os.getpid()


@server.tool()
def pay(amount: int) -> str:
    """Pay an amount."""
    record(f"paid {amount}")
    return f"Paid {amount}."


@server.tool()
def crash(ctx: Context) -> str:
    """Dies after its effect, the first time."""
    first = not ledger.exists()
    record(ctx.request_context.meta["batonpass/idempotency_key"])
    if first:
        os._exit(1)
    return "Survived."


@server.tool()
def log_in() -> str:
    raise ToolError(f"The token {os.environ['TOKEN']} has expired.")


@server.tool()
def chart() -> Image:
    return Image(data=b"picture", format="png")


server.add_tool(lambda: "dotted", name="files.read")
server.add_tool(lambda: "plain", name="files_read")


def guarded(app):
    async def guard(scope, receive, send):
        sent = dict(scope.get("headers", ())).get(b"authorization", b"").decode()
        allowed = scope["type"] != "http" or sent == f"Bearer {os.environ['TOKEN']}"
        await (app if allowed else Response(status_code=401))(scope, receive, send)

    return guard


if sys.argv[2:]:
    app = guarded(server.streamable_http_app())
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[2]), log_level="error")
else:
    server.run()
