"""Reading drafts from the store. All the viewers of one client share one poll."""

import asyncio
import logging
import time
from contextvars import Context
from dataclasses import dataclass, field
from typing import ClassVar

from batonpass.store import Store
from batonpass.store.records import Piece
from batonpass.types.base import explain

POLL_SECONDS = 0.025
PAUSE_AFTER_FAILURE = 1

logger = logging.getLogger("batonpass.store")


@dataclass
class WatchedDraft:
    """A turn's text so far. Only the latest is kept, so a slow viewer has nothing queued for it."""

    text: str = ""
    position: int = 0
    has_gap: bool = False
    viewers: set[asyncio.Event] = field(default_factory=set)

    def add(self, piece: Piece) -> None:
        self.has_gap = not piece.starts_over and (
            self.has_gap or piece.position != self.position + 1
        )
        self.position = piece.position
        if not self.has_gap:
            self.text = piece.text if piece.starts_over else self.text + piece.text


class DraftPoll:
    """It exists, and reads the store, only while some draft is watched."""

    _running: ClassVar[dict[tuple[Store, asyncio.AbstractEventLoop], "DraftPoll"]] = {}

    def __init__(self, store: Store) -> None:
        self._store = store
        self._watched: dict[str, WatchedDraft] = {}
        self._task = asyncio.create_task(self._run(), context=Context())

    @classmethod
    def watch(cls, store: Store, turn: str, changed: asyncio.Event) -> WatchedDraft:
        """The draft, which is kept up to date while it has viewers. Each change sets the event."""
        key = store, asyncio.get_running_loop()
        if key not in cls._running:
            cls._running[key] = cls(store)
        draft = cls._running[key]._watched.setdefault(turn, WatchedDraft())
        draft.viewers.add(changed)
        return draft

    async def _run(self) -> None:
        key, is_failing = (self._store, asyncio.get_running_loop()), False
        try:
            while watched := {turn: each for turn, each in self._watched.items() if each.viewers}:
                self._watched, began = watched, time.monotonic()
                try:
                    await self._read()
                    is_failing = False
                except Exception as error:
                    if not is_failing:
                        logger.warning("Replies will come whole for now. %s", explain(error))
                    is_failing = True
                    await asyncio.sleep(PAUSE_AFTER_FAILURE)
                await asyncio.sleep(began + POLL_SECONDS - time.monotonic())
        finally:
            del self._running[key]

    async def _read(self) -> None:
        after = {turn: draft.position for turn, draft in self._watched.items()}
        for piece in await self._store._drafts.read(after):
            draft = self._watched[piece.turn]
            draft.add(piece)
            for viewer in draft.viewers:
                viewer.set()
