"""One session with an MCP server, from its opening to its end."""

import asyncio
import contextvars
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import httpx2
import mcp_types as types
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from batonpass.activities.mcp.target import Target
from batonpass.types.base import MAX_PAYLOAD_BYTES, explain

Answerer = Callable[[types.ElicitRequestParams], types.ElicitResult | None]
"""Gives the answer to a server's question, or None if there is none yet."""

# These log each request's URL, and what the server says.
_LOGGERS = ("httpx2", "mcp.client.streamable_http", "mcp.client.stdio")


@dataclass(eq=False)
class Operation:
    """One use of a session, such as a tool call, and what HTTP has said about it.

    The `mcp` package's errors leave out the status, which is what shows whether a call ran.
    """

    answerer: Answerer | None = None
    error_status: int | None = None
    accepted: bool = False
    """Whether the server has answered any of the operation's requests with a 2xx."""
    unreadable: bool = False
    """Whether the first such answer was neither JSON nor a stream of events."""


# The package sends each request, and handles what comes back on it, in the caller's context.
_operation: contextvars.ContextVar[Operation] = contextvars.ContextVar("operation")


class Session:
    """Opens at once, in a task of its own, since it outlives the activity that needs it."""

    def __init__(self, target: Target, timeout: float) -> None:
        self._target, self._timeout = target, timeout
        self.operations: list[Operation] = []
        self.retired = False
        self._opened: asyncio.Future[Client | str] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self.task = asyncio.create_task(self._keep_open(), context=contextvars.Context())

    async def client(self) -> Client | str:
        """The client once it is connected, or else the reason why it could not connect."""
        return await asyncio.shield(self._opened)

    @contextmanager
    def doing(self, operation: Operation) -> Iterator[None]:
        self.operations.append(operation)
        token = _operation.set(operation)
        try:
            yield
        finally:
            _operation.reset(token)
            self.operations.remove(operation)
            if self.retired:
                self.retire()

    def retire(self) -> None:
        """Take no more operations, and close when those in flight have ended."""
        self.retired = True
        if not self.operations:
            self._closing.set()

    async def close(self) -> None:
        self.retired = True
        self._closing.set()
        await asyncio.wait([self.task])

    def cause(self, error: BaseException, operation: Operation) -> str:
        """What went wrong, without secrets."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return f"no reply within {self._timeout:g} seconds"
        status = f"HTTP {operation.error_status}: " if operation.error_status else ""
        text = str(error) if isinstance(error, MCPError) else explain(error)
        return status + self._target.redact(text)

    async def _keep_open(self) -> None:
        """The package's client must be left by the same task that entered it."""
        _operation.set(opening := Operation())
        try:
            async with asyncio.timeout(None) as deadline, AsyncExitStack() as stack:
                for logger in map(logging.getLogger, _LOGGERS):
                    logger.addFilter(self._redact_record)
                    stack.callback(logger.removeFilter, self._redact_record)
                client = Client(
                    await self._transport(stack),
                    cache=None,
                    # A result that breaks its own schema is still what the call did.
                    validate_tool_results=False,
                    elicitation_callback=self._elicit,
                )
                async with asyncio.timeout(self._timeout):
                    await stack.enter_async_context(client)
                self._opened.set_result(client)
                await self._closing.wait()
                if self._target.url:  # The server may never answer the request to end the session.
                    deadline.reschedule(asyncio.get_running_loop().time() + self._timeout)
        except Exception as error:
            if not self._opened.done():
                self._opened.set_result(self.cause(error, opening))
        finally:
            self.retired = True

    async def _transport(self, stack: AsyncExitStack) -> Any:
        target = self._target
        if target.command:
            program, *arguments = target.command
            process = StdioServerParameters(
                command=program, args=arguments, env=dict(target.env), cwd=target.cwd
            )
            return stdio_client(process, errlog=sys.__stderr__ or sys.stderr)
        http = httpx2.AsyncClient(
            headers=target.headers,
            timeout=httpx2.Timeout(self._timeout, read=None),  # The tool's own timeout bounds it.
            event_hooks={"response": [_note_status]},
        )
        return streamable_http_client(
            target.url,
            http_client=await stack.enter_async_context(http),
            max_sse_event_size=MAX_PAYLOAD_BYTES,
            keep_open_on_network_error=True,
        )

    async def _elicit(
        self, context: object, params: types.ElicitRequestParams
    ) -> types.ElicitResult | types.ErrorData:
        answerer = _operation.get(Operation()).answerer
        # On stdio, the older protocol does not say which call a question belongs to.
        calls = [each for each in self.operations if each.answerer]
        if answerer is None and len(calls) == 1:
            answerer = calls[0].answerer
        if answerer and (result := answerer(params)):
            return result
        # An error stops the server's tool. After "cancel", many would carry on with a default.
        return types.ErrorData(code=types.INVALID_REQUEST, message="Nobody can answer this now.")

    def _redact_record(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self._target.redact(record.getMessage()), ()
        return True


async def _note_status(response: httpx2.Response) -> None:
    if response.request.method != "POST" or not (operation := _operation.get(None)):
        return
    operation.error_status = response.status_code if response.is_error else None
    if response.is_success and not operation.accepted:
        kind = response.headers.get("content-type", "").lower()
        operation.accepted = True
        operation.unreadable = not kind.startswith(("application/json", "text/event-stream"))
