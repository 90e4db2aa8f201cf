"""A worker's cache of transcripts and artifacts, so that history need carry each of them only once.

Both are append-only within an execution, so its run id and a length say exactly what is meant.
What the cache lacks, it asks the workflow for, a page at a time.
"""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from temporalio import activity
from temporalio.common import RawValue

from batonpass.activities.context.files import FileMemory
from batonpass.store import Store
from batonpass.store.segments import read_segments
from batonpass.types.artifacts import Artifact
from batonpass.types.base import Wire
from batonpass.types.messages import AssistantMessage, Entry
from batonpass.types.pages import ArtifactPage, TranscriptPage, TranscriptTail
from batonpass.types.payloads import unpack

W = TypeVar("W", bound=Wire)

OVERHEAD_BYTES = 600
"""What an object takes in memory beyond its text."""


@dataclass
class _Cached:
    """One execution's transcript, or its artifacts, as far as this worker has seen them."""

    items: list[Any] = field(default_factory=list)
    size: int = 0
    memo: dict[str, Any] = field(default_factory=dict)
    reply: AssistantMessage | None = None
    """The last reply that this worker got from the model. Temporal may not have recorded it."""

    def merge(self, start: int, items: Iterable[Wire]) -> None:
        for index, item in enumerate(items, start):
            if index == len(self.items):
                self.items.append(item)
                # Twice, since the memo may hold it again in a provider's format.
                self.size += 2 * len(item.encode()) + OVERHEAD_BYTES


class RunCache:
    def __init__(self, store: Store, max_bytes: int) -> None:
        self.store, self.max_bytes = store, max_bytes
        self._cached: OrderedDict[tuple[str | None, str], tuple[_Cached, int]] = OrderedDict()
        self._size = 0
        self.file_memory = FileMemory(max_bytes // 4)
        """Files get a quarter of the bound, since a request also holds each twice as base64."""

    async def transcript(self, tail: TranscriptTail) -> list[Entry]:
        cached = self._find("transcript")
        reply, cached.reply = cached.reply, None
        if reply and reply.digest == tail.last_reply:
            cached.merge(tail.start - 1, [reply])
        while len(cached.items) < tail.start:
            page = await _query("log", len(cached.items), TranscriptPage)
            if page.start > len(cached.items):
                cached.merge(0, await read_segments(self.store, page.stored))
            elif not page.entries:
                raise RuntimeError(
                    "the workflow's transcript is shorter than its activity was told"
                )
            cached.merge(page.start, page.entries)
        cached.merge(tail.start, tail.entries)
        self._keep("transcript", cached)
        return cached.items[: tail.start + len(tail.entries)]

    def keep_reply(self, entries: Sequence[Entry]) -> None:
        """Keep this turn's reply, so that the next turn's input need not carry it again."""
        if entries and isinstance(entries[0], AssistantMessage):
            self._find("transcript").reply = entries[0]

    def memo(self) -> dict[str, Any]:
        """For what is derived from this execution's transcript, and is dropped with it."""
        return self._find("transcript").memo

    async def artifacts(self, count: int) -> list[Artifact]:
        if not count:
            return []
        cached = self._find("artifacts")
        self._keep("artifacts", cached)
        while (start := len(cached.items)) < count:
            page = await _query("artifacts", start, ArtifactPage)
            if not page.artifacts:
                raise RuntimeError("the workflow has fewer artifacts than its activity was told")
            cached.merge(start, page.artifacts)
        self._keep("artifacts", cached)
        return cached.items[:count]

    def _find(self, kind: str) -> _Cached:
        found = self._cached.get((activity.info().workflow_run_id, kind))
        return found[0] if found else _Cached()

    def _keep(self, kind: str, cached: _Cached) -> None:
        key = activity.info().workflow_run_id, kind
        _, before = self._cached.pop(key, (None, 0))
        self._cached[key] = cached, cached.size
        self._size += cached.size - before
        while self._size > self.max_bytes:
            self._size -= self._cached.popitem(last=False)[1][1]


async def _query(name: str, start: int, page: type[W]) -> W:
    info = activity.info()
    handle = activity.client().get_workflow_handle(
        info.workflow_id or "", run_id=info.workflow_run_id
    )
    return unpack(await handle.query(name, start, result_type=RawValue), page)
