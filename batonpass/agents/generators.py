"""Running the generators that a tool returns, which may never end."""

import asyncio
import dataclasses
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from typing import Any

from pydantic import BaseModel

from batonpass.agents.base_tool import ToolError
from batonpass.agents.invoke import exits_as_errors, invoke
from batonpass.types.artifacts import as_text

MAX_ITEMS = 100_000
MAX_CHARS = 32 * 2**20


async def run_generators(result: Any) -> Any:
    """The result, with a list of its items in place of each iterator in it, at any depth."""
    return await _Collector().collect(result) if _holds_iterator(result) else result


def _holds_iterator(value: Any) -> bool:
    if value is None or type(value) in (str, int, float, bool):
        return False
    if isinstance(value, Iterator | AsyncIterator):
        return True
    if isinstance(value, list | tuple):
        return any(map(_holds_iterator, value))
    return any(map(_holds_iterator, fields_of(value).values()))


def fields_of(value: Any) -> dict[Any, Any]:
    if isinstance(value, BaseModel):
        declared = type(value).model_fields
        excluded = {name for name, field in declared.items() if field.exclude}
        return {name: each for name, each in vars(value).items() if name not in excluded}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value if isinstance(value, dict) else {}


class _Collector:
    """Keeps one count for all the iterators of a result."""

    def __init__(self) -> None:
        self._items = self._chars = 0
        self._abandoned = threading.Event()

    async def collect(self, value: Any) -> Any:
        if not _holds_iterator(value):
            return value
        if isinstance(value, AsyncIterator):
            value = await self._read_async(value)
        elif isinstance(value, Iterator):
            try:
                value = await invoke(self._read, value)
            except asyncio.CancelledError:
                self._abandoned.set()
                raise
        if isinstance(value, list | tuple):
            return [await self.collect(each) for each in value]
        return {name: await self.collect(each) for name, each in fields_of(value).items()}

    def _read(self, iterator: Iterator[Any]) -> list[Any]:
        items = []
        try:
            for item in iterator:
                if self._abandoned.is_set():
                    break
                items.append(self._counted(item))
        finally:
            if isinstance(iterator, Generator):
                iterator.close()
        return items

    async def _read_async(self, iterator: AsyncIterator[Any]) -> list[Any]:
        items = []
        with exits_as_errors():
            try:
                async for item in iterator:
                    items.append(self._counted(item))
                    if len(items) % 100 == 0:
                        await asyncio.sleep(0)  # One that never awaits must not block the worker.
            finally:
                if isinstance(iterator, AsyncGenerator):
                    await iterator.aclose()
        return items

    def _counted(self, item: Any) -> Any:
        self._items += 1
        self._chars += 0 if _holds_iterator(item) else len(as_text(item))
        if self._items > MAX_ITEMS or self._chars > MAX_CHARS:
            raise ToolError(
                f"The call ran, but was stopped because it yielded over {MAX_ITEMS:,} items "
                f"or {MAX_CHARS // 2**20} MiB. Ask it for less."
            )
        return item
