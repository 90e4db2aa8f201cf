"""The one task in a worker that writes all of its drafts to the store. No turn waits for it."""

import asyncio
import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import Context

from batonpass.activities.streaming.draft import Draft
from batonpass.store import Store
from batonpass.types.base import explain

FLUSH_SECONDS = 0.04
STOP_CHECK_SECONDS = 0.2
KEEP_SECONDS = 2
"""A finished draft stays this long, by when its turn's result has reached the viewers."""
SWEEP_SECONDS = 60
PAUSE_AFTER_FAILURE = 1
CLOSING_SECONDS = 2

logger = logging.getLogger("batonpass.store")


class DraftWriter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.unopened_thinkers: set[str] = set()
        """The models whose last reply began with thinking that had no opening tag."""
        self._open: set[Draft] = set()
        self._changed: set[Draft] = set()
        self._finished: dict[Draft, float] = {}
        """Each with the time at which its rows are to be deleted."""
        self._task: asyncio.Task[None] | None = None
        self._swept_at = self._checked_at = -math.inf
        self._is_failing = False

    @contextmanager
    def writing(self, draft: Draft) -> Iterator[None]:
        """Keep the store up to date with the draft during the block, and delete it afterwards."""
        self._open.add(draft)
        self._changed.add(draft)
        if self._task is None or self._task.done():
            # In an empty context, since this activity's would have it wait out an outage.
            self._task = asyncio.create_task(self._run(), context=Context())
        try:
            yield
        finally:
            self._open.remove(draft)
            self._finished[draft] = time.monotonic() + KEEP_SECONDS

    def mark_changed(self, draft: Draft) -> None:
        if draft in self._open:
            self._changed.add(draft)

    async def close(self) -> None:
        """Delete the finished drafts now, since the worker is stopping."""
        if self._task and not self._task.done():
            self._finished = dict.fromkeys(self._finished, 0)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._task, CLOSING_SECONDS)

    async def _run(self) -> None:
        while self._open or self._finished:
            began = time.monotonic()
            try:
                await self._flush()
                await self._pass_on_stops()
                await self._sweep()
            except Exception as error:
                if not self._is_failing:
                    logger.warning("Replies cannot be streamed just now. %s", explain(error))
                self._is_failing = True
                await asyncio.sleep(PAUSE_AFTER_FAILURE)
            await asyncio.sleep(began + FLUSH_SECONDS - time.monotonic())

    async def _flush(self) -> None:
        now = time.monotonic()
        # These get one try. If it fails, they are deleted later as abandoned.
        due = {draft for draft, at in self._finished.items() if at <= now}
        self._finished = {draft: at for draft, at in self._finished.items() if draft not in due}
        changed, self._changed = self._changed - due, set()
        pieces = [piece for draft in changed if (piece := draft.next_piece())]
        if not (pieces or due):
            return
        by_attempt = sorted(due, key=lambda draft: draft.last_position)
        try:
            await self._store._drafts.write(pieces, {d.turn: d.last_position for d in by_attempt})
        except Exception:
            for draft in changed:
                draft.was_lost()
            self._changed |= changed
            raise
        self._is_failing = False

    async def _pass_on_stops(self) -> None:
        """Tell the turns that another worker has seen interrupted. See `worker/cancelling.py`."""
        if self._open and time.monotonic() - self._checked_at >= STOP_CHECK_SECONDS:
            self._checked_at = time.monotonic()
            asked = await self._store._drafts.asked_to_stop([each.turn for each in self._open])
            for draft in self._open:
                if draft.turn in asked:
                    draft.on_stop()

    async def _sweep(self) -> None:
        if time.monotonic() - self._swept_at >= SWEEP_SECONDS:
            self._swept_at = time.monotonic()
            await self._store._drafts.delete_abandoned()
