"""One connection to an MCP server, opened when it is needed and again when it is lost.

This is the only module that imports the `mcp` package, which is an extra.
"""

import asyncio
import contextvars
import logging
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import httpx2
import mcp_types as types
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from batonpass.agents.base_tool import OutcomeUnknown, ToolError
from batonpass.types.base import MAX_PAYLOAD_BYTES, explain

MAX_PAGES = 100
SHORTEST_SECRET = 8
"""A shorter value, such as "true", is also part of ordinary text."""
SHORTEST_PATH_SECRET = 20

# The package gives these codes to a broken stream, a gateway's error and an unreadable reply.
_NO_VERDICT = (
    types.CONNECTION_CLOSED,
    types.REQUEST_TIMEOUT,
    types.INTERNAL_ERROR,
    types.PARSE_ERROR,
)
# These log each request's URL, and what the server says.
_LOGGERS = ("httpx2", "mcp.client.streamable_http", "mcp.client.stdio")


@dataclass(frozen=True, repr=False)
class Target:
    """Where a server is, and the secrets that it is given."""

    url: str
    headers: Mapping[str, str]
    command: Sequence[str]
    env: Mapping[str, str]
    cwd: str | Path | None

    def __str__(self) -> str:
        where = urlsplit(self.url).netloc.rpartition("@")[2] or Path(self.command[0]).name
        return f"MCP server {where}"

    def redact(self, text: str) -> str:
        url = urlsplit(self.url)
        in_url = [url.password or "", *(pair.partition("=")[2] for pair in url.query.split("&"))]
        # Hosted servers often put the key in the path.
        in_url += (part for part in url.path.split("/") if len(part) >= SHORTEST_PATH_SECRET)
        tokens = (value.rpartition(" ")[2] for value in self.headers.values())
        secrets = {*in_url, *map(unquote, in_url), *tokens, *self.env.values()}
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= SHORTEST_SECRET:
                text = text.replace(secret, "[hidden]")
        return text

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self.redact(record.getMessage()), ()
        return True


class Connection:
    def __init__(self, target: Target, timeout: float) -> None:
        self.target, self.timeout = target, timeout
        self._client: Client | None = None
        self._keeper: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()
        self._lock = asyncio.Lock()
        self._users = 0
        self._refusal = ""

    async def list_tools(self) -> list[types.Tool]:
        tools: list[types.Tool] = []
        cursor = None
        async with self._use() as client:
            try:
                async with asyncio.timeout(self.timeout):
                    for _ in range(MAX_PAGES):
                        page = await client.list_tools(cursor=cursor)
                        tools += page.tools
                        if not (cursor := page.next_cursor):
                            return tools
                cause = f"its list of tools has over {MAX_PAGES} pages"
            except Exception as error:
                cause = self._cause(error)
        raise self._unavailable(cause)

    async def call(self, name: str, arguments: dict[str, Any], key: str) -> types.CallToolResult:
        meta: Any = {"batonpass/idempotency_key": key}
        async with self._use() as client:
            try:
                return await client.call_tool(name, arguments, meta=meta)
            except Exception as error:
                refused = isinstance(error, MCPError) and error.code not in _NO_VERDICT
                cause = self._cause(error)
        # Raised out here, so that no chained error carries a secret.
        if refused:
            raise ToolError(f"The {self.target} refused the call: {cause}")
        raise OutcomeUnknown(f"the {self.target} gave no result ({cause})")

    async def close(self) -> None:
        self._client = None
        if self._keeper:
            self._closing.set()
            await asyncio.wait([self._keeper])

    @asynccontextmanager
    async def _use(self) -> AsyncIterator[Client]:
        async with self._lock:
            # Asked first, so that a connection lost while idle is not taken for a lost call.
            # A server that is busy with another call may be too slow to ask.
            if not (self._client and (self._users or await self._responds(self._client))):
                await self.close()
            client = self._client = self._client or await self._open()
            self._users += 1
        try:
            yield client
        finally:
            self._users -= 1

    async def _responds(self, client: Client) -> bool:
        try:
            # Not a ping, which the newer protocol lacks.
            await asyncio.wait_for(client.list_tools(), self.timeout)
        except Exception:
            return False
        return True

    async def _open(self) -> Client:
        opened: asyncio.Future[Client | str] = asyncio.get_running_loop().create_future()
        self._closing, self._refusal = asyncio.Event(), ""
        # The package must be left by the task that entered it, and this outlives the activity.
        self._keeper = asyncio.create_task(self._keep(opened), context=contextvars.Context())
        if isinstance(client := await asyncio.shield(opened), str):
            raise self._unavailable(client)
        return client

    async def _keep(self, opened: "asyncio.Future[Client | str]") -> None:
        try:
            async with AsyncExitStack() as stack:
                for logger in map(logging.getLogger, _LOGGERS):
                    logger.addFilter(self.target)
                    stack.callback(logger.removeFilter, self.target)
                # A result that breaks its own schema is still what the call did.
                client = Client(
                    await self._transport(stack), cache=None, validate_tool_results=False
                )
                async with asyncio.timeout(self.timeout):
                    await stack.enter_async_context(client)
                opened.set_result(client)
                await self._closing.wait()
        except Exception as error:
            if not opened.done():
                opened.set_result(self._cause(error))

    async def _transport(self, stack: AsyncExitStack) -> Any:
        target = self.target
        if target.command:
            program, *arguments = target.command
            process = StdioServerParameters(
                command=program, args=arguments, env=dict(target.env), cwd=target.cwd
            )
            return stdio_client(process, errlog=sys.__stderr__ or sys.stderr)
        http = httpx2.AsyncClient(
            headers=target.headers,
            timeout=httpx2.Timeout(self.timeout, read=None),  # The tool's own timeout bounds it.
            event_hooks={"response": [self._note_status]},
        )
        return streamable_http_client(
            target.url,
            http_client=await stack.enter_async_context(http),
            max_sse_event_size=MAX_PAYLOAD_BYTES,
            keep_open_on_network_error=True,
        )

    async def _note_status(self, response: httpx2.Response) -> None:
        """The package's errors leave out the status, which is what tells of a wrong token."""
        if response.request.method == "POST":
            self._refusal = f"HTTP {response.status_code}: " if response.is_error else ""

    def _cause(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return f"no reply within {self.timeout:g} seconds"
        text = str(error) if isinstance(error, MCPError) else explain(error)
        return self._refusal + self.target.redact(text)

    def _unavailable(self, cause: str) -> ConnectionError:
        check = "its URL and headers, and that it is up" if self.target.url else "its command"
        return ConnectionError(f"The {self.target} is unavailable ({cause}). Check {check}.")
