"""Filling a page from a search whose own pages may hold only a few matches."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from batonpass.types import Page

T = TypeVar("T")

PAGE_SIZE = 25
FILLING_SECONDS = 0.2


async def filled(search: Callable[[str | None], Awaitable[Page[T]]], page: str | None) -> Page[T]:
    """Reads on until there is a match, and then for as long as that is quick."""
    found = await search(page)
    while not found and found.next_page:
        found = await search(found.next_page)
    with suppress(TimeoutError):
        async with asyncio.timeout(FILLING_SECONDS):
            while found.next_page and len(found) < PAGE_SIZE // 2:
                more = await search(found.next_page)
                found.extend(more)
                found.next_page = more.next_page
    return found
