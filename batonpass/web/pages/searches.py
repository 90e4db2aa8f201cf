"""Lets open inboxes share their searches, so that many viewers cost Temporal as much as one."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Hashable
from typing import Any

from batonpass.types import Page, Request

SHARED_SECONDS = 3
"""Less than the pause between a page's refreshes, so that no page goes back in time."""

Search = Callable[[], Coroutine[Any, Any, Page[Request]]]


class RecentSearches:
    def __init__(self) -> None:
        self._recent: dict[Hashable, tuple[float, asyncio.Task[Page[Request]]]] = {}

    async def shared(self, key: Hashable, search: Search) -> Page[Request]:
        """`key` must cover all that the result depends on, the person's labels above all."""
        now = time.monotonic()
        self._recent = {k: each for k, each in self._recent.items() if each[0] > now}
        if key not in self._recent:
            self._recent[key] = now + SHARED_SECONDS, asyncio.create_task(search())
        # One viewer who leaves must not cancel the search of the others.
        return await asyncio.shield(self._recent[key][1])
