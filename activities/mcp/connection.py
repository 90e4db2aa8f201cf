"""Listing and calling a server's tools, in a session that is opened again whenever it is lost."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2
import mcp_types as types
from mcp import Client, MCPError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from batonpass.activities.mcp.elicitation import Questions
from batonpass.activities.mcp.session import Operation, Session
from batonpass.activities.mcp.target import Target
from batonpass.agents.base_tool import OutcomeUnknown, ToolError

MAX_PAGES = 100

# The package gives these codes to a broken stream, a gateway's error and an unreadable reply.
_NO_VERDICT = (
    types.CONNECTION_CLOSED,
    types.REQUEST_TIMEOUT,
    types.INTERNAL_ERROR,
    types.PARSE_ERROR,
)
# With these, a server or its gateway turns a request away before any tool sees it.
_TURNED_AWAY = (401, 402, 403, 404, 405, 406, 407, 413, 414, 415, 429, 431)


class _SessionExpired(Exception):
    """The server no longer has the session, so it did nothing with the request."""


class Connection:
    def __init__(self, target: Target, timeout: float) -> None:
        self._target, self._timeout = target, timeout
        self._sessions: list[Session] = []
        """The last is the current one. Earlier ones stay open for their calls in flight."""
        self._lock = asyncio.Lock()

    async def list_tools(self) -> list[types.Tool]:
        tools: list[types.Tool] = []
        cursor = None
        async with self._use(operation := Operation()) as (session, client):
            try:
                async with asyncio.timeout(self._timeout):
                    for _ in range(MAX_PAGES):
                        page = await client.list_tools(cursor=cursor)
                        tools += page.tools
                        if not (cursor := page.next_cursor):
                            return tools
                cause = f"its list of tools has over {MAX_PAGES} pages"
            except Exception as error:
                session.retire()
                cause = session.cause(error, operation)
        raise self._unavailable(cause)

    async def call(
        self, name: str, arguments: dict[str, Any], key: str, questions: Questions
    ) -> types.CallToolResult:
        """Send a call. It is sent a second time only if the first is known not to have run."""
        for _ in range(2):
            outcome = await self._send(name, arguments, key, questions)
            if not isinstance(outcome, _SessionExpired):
                break
        else:
            outcome = self._unavailable("it keeps losing its sessions")
        # Raised out here, so that no chained error carries a secret.
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def close(self) -> None:
        await asyncio.gather(*(session.close() for session in self._sessions))

    async def _send(
        self, name: str, arguments: dict[str, Any], key: str, questions: Questions
    ) -> types.CallToolResult | Exception:
        meta: Any = {"batonpass/idempotency_key": key}
        async with self._use(operation := Operation(questions.answer)) as (session, client):
            try:
                result = await client.call_tool(name, arguments, meta=meta)
            except Exception as error:
                if isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError):
                    questions.suspend_if_asked(error.error)
                return self._failure(error, session, operation)
        # A tool that finished without its answer is done, and must not be started again.
        if result.is_error:
            questions.suspend_if_asked()
        return result

    def _failure(self, error: Exception, session: Session, operation: Operation) -> Exception:
        cause = session.cause(error, operation)
        if not operation.accepted:
            if isinstance(error, SessionNotFoundError):
                session.retire()
                return _SessionExpired()
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                return self._unavailable(cause)
            if operation.error_status in _TURNED_AWAY:
                # An idempotent tool is tried again after anything but a ToolError.
                kind = ConnectionError if operation.error_status == 429 else ToolError
                return kind(f"This call did not run. The {self._target} refused it: {cause}")
        lost = operation.unreadable or isinstance(error, SessionNotFoundError)
        if isinstance(error, MCPError) and error.code not in _NO_VERDICT and not lost:
            return ToolError(f"The {self._target} refused the call: {cause}")
        return OutcomeUnknown(f"the {self._target} gave no result ({cause})")

    @asynccontextmanager
    async def _use(self, operation: Operation) -> AsyncIterator[tuple[Session, Client]]:
        async with self._lock:
            session = await self._live_session()
            client = await session.client()
        if isinstance(client, str):
            raise self._unavailable(client)
        with session.doing(operation):
            yield session, client

    async def _live_session(self) -> Session:
        self._sessions = [each for each in self._sessions if not each.task.done()]
        if self._sessions and not (session := self._sessions[-1]).retired:
            # Checked first, so that a connection lost while idle is not taken for a lost call.
            # A server that is busy with another call may be too slow to check.
            if session.operations or await self._responds(session):
                return session
            await session.close()
        self._sessions.append(Session(self._target, self._timeout))
        return self._sessions[-1]

    async def _responds(self, session: Session) -> bool:
        if isinstance(client := await session.client(), str):
            return False
        with session.doing(operation := Operation()):
            try:
                # Not a ping, which the newer protocol lacks.
                await asyncio.wait_for(client.list_tools(), self._timeout)
            except Exception:
                # A new session would not lift a rate limit, and would only add to the load.
                return operation.error_status == 429
        return True

    def _unavailable(self, cause: str) -> ConnectionError:
        check = "its URL and headers, and that it is up" if self._target.url else "its command"
        return ConnectionError(f"The {self._target} is unavailable ({cause}). Check {check}.")
