"""Coroutines that run beside the loop."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

Work = Coroutine[Any, Any, None]


class Background:
    """Each piece of work has a description, which completes "AGENT failed in …" if it raises."""

    def __init__(self, guard: Callable[[Work, str], Work]) -> None:
        self._guard = guard
        self._tasks: set[asyncio.Task[None]] = set()
        self._required = 0

    def start(self, work: Work, description: str) -> asyncio.Task[None]:
        """Start work that is simply dropped when the execution ends."""
        task = asyncio.create_task(self._guard(work, description))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def start_required(self, work: Work, description: str) -> None:
        """Start work that must finish before the execution ends."""

        def finished(_: object) -> None:
            self._required -= 1

        self._required += 1
        self.start(work, description).add_done_callback(finished)

    def is_quiet(self) -> bool:
        return not self._required
