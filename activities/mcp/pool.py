"""A worker's connections to one MCP server: one for each distinct set of headers."""

import asyncio
import contextvars
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from batonpass.activities.mcp.connection import Connection
from batonpass.activities.mcp.target import Target
from batonpass.agents.base_tool import BaseTool

MAX_IDLE = 32
IDLE_SECONDS = 300.0

_Key = frozenset[tuple[str, str]]


@dataclass
class Pooled:
    """A connection, and the tools that the server listed on it."""

    connection: Connection
    tools: Sequence[BaseTool] | None = None
    users: int = 0


class Pool:
    """With `closes_idle`, a connection is closed once it has gone unused for a while."""

    def __init__(self, timeout: float, *, closes_idle: bool) -> None:
        self._timeout, self._closes_idle = timeout, closes_idle
        self._open: dict[_Key, Pooled] = {}
        self._idle: dict[_Key, asyncio.TimerHandle] = {}
        """The timer that will close each idle connection. The longest idle comes first."""
        self._closing: set[asyncio.Task[None]] = set()

    @contextmanager
    def use(self, target: Target) -> Iterator[Pooled]:
        key = frozenset(target.headers.items())
        if key not in self._open:
            self._open[key] = Pooled(Connection(target, self._timeout))
        if timer := self._idle.pop(key, None):
            timer.cancel()
        pooled = self._open[key]
        pooled.users += 1
        try:
            yield pooled
        finally:
            pooled.users -= 1
            if self._closes_idle and not pooled.users and self._open.get(key) is pooled:
                self._idle[key] = asyncio.get_running_loop().call_later(
                    IDLE_SECONDS, self._drop, key, context=contextvars.Context()
                )
                if len(self._idle) > MAX_IDLE:
                    self._drop(next(iter(self._idle)))

    async def close(self) -> None:
        """The pool can be used again afterwards, on another event loop too."""
        for key in list(self._open):
            self._drop(key)
        if self._closing:
            await asyncio.wait(self._closing)

    def _drop(self, key: _Key) -> None:
        if timer := self._idle.pop(key, None):
            timer.cancel()
        task = asyncio.create_task(self._open.pop(key).connection.close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)
