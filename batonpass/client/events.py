"""The event stream: the histories of a tree's executions, merged. It needs no worker.

A child's events lie between the two entries with which its parent's history opens and closes it.
Open histories have no common order, so an event's id is a bookmark in each of them.
"""

import asyncio
import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections import deque
from collections.abc import AsyncGenerator, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import TypeAdapter
from pydantic_core import to_json
from temporalio.api.history.v1 import HistoryEvent

from batonpass.client.lookup import describe, found, root_of
from batonpass.client.narrator import Narrator, time_of
from batonpass.client.recovery.records import Record, attributes_of, decode, kind_of
from batonpass.types.errors import Refused, RunNotFound
from batonpass.types.events import Event, RequestOpened

if TYPE_CHECKING:
    from batonpass.client.client import Client
    from batonpass.client.run import Run

MAX_BOOKMARK_BYTES = 2**20


class Bookmark(NamedTuple):
    execution: str
    """Empty for the one with which a child began."""
    taken: int
    children: "dict[int, Bookmark]"


BEGINNING = Bookmark("", 0, {})
BOOKMARK = TypeAdapter(Bookmark)
ROOT = ""
"""No parent says with which execution a root began, so its bookmark always names one."""


@dataclass(frozen=True)
class Child:
    """A parent's entry for the start or the end of a child."""

    at: datetime
    key: int
    run_id: str
    execution: str
    ended: bool


async def stream(
    run: "Run[Any]", after: str | None = None, *, follow: bool = True
) -> AsyncGenerator[Event, None]:
    """Until the tree has ended or, without `follow`, as far as it has come."""
    client = run.client
    root_id, position = await root_of(run.handle, client.temporal.data_converter)
    mark = _parse(after) if after else Bookmark((await _executions(client, root_id))[0], 0, {})
    reading = Reading(client, follow)
    try:
        root = Reader(reading, root_id, ROOT, mark)
        while True:
            reading.changed.clear()
            if not await root.advance():
                if not (retry := await _retry_of(client, root_id, root.feed.execution)):
                    return
                root = Reader(reading, root_id, ROOT, Bookmark(retry, 0, {}))
            elif event := await _take_earliest(root):
                if tuple(event.position[: len(position)]) == position:
                    yield event.model_copy(update={"id": _spell(root.bookmark())})
            elif follow:
                await reading.wait()
            else:
                return
    finally:
        for task in reading.polls:
            task.cancel()


async def _take_earliest(root: "Reader") -> Event | None:
    """The root must have been advanced."""
    while True:
        ready = [reader for reader in root.family() if reader.event]
        reader = min(ready, key=lambda each: each.feed.items[0].at, default=None)
        if reader is None:
            return None
        event = reader.event
        # A request comes through the root, and must not overtake the turn that led to it.
        if isinstance(event, RequestOpened) and event is not root.reading.checked:
            root.reading.checked = event
            for asker in root.family():
                if asker is not root and asker.feed.run_id == event.run_id:
                    await asker.feed.read(wait=False)
            continue
        reader.take()
        return event


class Reading:
    """What the feeds of one stream share."""

    def __init__(self, client: "Client", follow: bool) -> None:
        self.client, self.follow = client, follow
        self.changed = asyncio.Event()
        self.polls: set[asyncio.Task[None]] = set()
        self.checked: Event | None = None

    def poll(self, feed: "Feed") -> None:
        task = asyncio.create_task(feed.read(wait=True))
        task.add_done_callback(lambda _: self.changed.set())
        self.polls.add(task)

    async def wait(self) -> None:
        """For news in any history. A poll's error is raised here."""
        for task in [task for task in self.polls if task.done()]:
            self.polls.remove(task)
            task.result()
        await self.changed.wait()


class Feed:
    """One execution's events and children, in the order of its history."""

    def __init__(self, reading: Reading, run_id: str, execution: str) -> None:
        self.reading, self.run_id, self.execution = reading, run_id, execution
        self.items: deque[Event | Child] = deque()
        self.opened = self.closed = False
        self.continued_as: str | None = None
        self._narrator, self._last, self._lock = Narrator(run_id), 0, asyncio.Lock()

    async def open(self) -> None:
        self.opened = True
        await self.read(wait=False)
        if self.reading.follow and not self.closed:
            self.reading.poll(self)

    async def read(self, *, wait: bool) -> None:
        client = self.reading.client
        handle = client.temporal.get_workflow_handle(self.run_id, run_id=self.execution)
        with found(self.run_id):
            async for entry in handle.fetch_history_events(wait_new_event=wait):
                async with self._lock:
                    # The server also shows workflow tasks that it has not committed, and may not.
                    tentative = kind_of(entry) in (
                        "workflow_task_scheduled",
                        "workflow_task_started",
                    )
                    if entry.event_id > self._last and not tentative:
                        await decode(client, self.run_id, entry)
                        self._add(entry)

    def _add(self, entry: HistoryEvent) -> None:
        kind, body = kind_of(entry), attributes_of(entry)
        self._last = entry.event_id
        self.items += self._narrator.tell(entry)
        if kind.startswith("child_workflow_execution_"):
            named, ended = body.workflow_execution, not kind.endswith("started")
            key = body.initiated_event_id
            self.items.append(Child(time_of(entry), key, named.workflow_id, named.run_id, ended))
        if kind.startswith("workflow_execution_"):
            self.closed = Record(self.run_id, self.execution, [entry]).status != "running"
        if kind == "workflow_execution_continued_as_new":
            self.continued_as = body.new_execution_run_id
        if self.items or self.closed:
            self.reading.changed.set()


class Reader:
    """A place in one agent's history, and in those of its open children."""

    def __init__(self, reading: Reading, run_id: str, first: str, mark: Bookmark = BEGINNING):
        self.reading, self.first, self._mark = reading, first, mark
        self.feed = Feed(reading, run_id, mark.execution or first)
        self.taken = 0
        self.children: dict[int, Reader] = {}

    @property
    def event(self) -> Event | None:
        item = self.feed.items[0] if self.feed.items else None
        return None if isinstance(item, Child) else item

    def family(self) -> "Iterator[Reader]":
        yield self
        for child in self.children.values():
            yield from child.family()

    def take(self) -> None:
        item = self.feed.items.popleft()
        self.taken += 1
        if isinstance(item, Child) and item.ended:
            del self.children[item.key]
        elif isinstance(item, Child):
            mark = self._mark.children.get(item.key, BEGINNING)
            self.children[item.key] = Reader(self.reading, item.run_id, item.execution, mark)

    async def advance(self) -> bool:
        """Move each reader of the family up to its next event. False if none will have one."""
        while True:
            if not self.feed.opened:
                await self._open()
            going = {key for key, child in self.children.items() if await child.advance()}
            item = self.feed.items[0] if self.feed.items else None
            if isinstance(item, Child) and not (item.ended and item.key in going):
                self.take()
            elif item or going:
                return True
            elif not self.feed.closed:
                # Where nothing more is awaited, an open child must not hold its parent up.
                return self.reading.follow or self.first == ROOT
            elif self.feed.continued_as:
                self.feed = Feed(self.reading, self.feed.run_id, self.feed.continued_as)
                self.taken, self.children, self._mark = 0, {}, BEGINNING
            else:
                return False

    async def _open(self) -> None:
        try:
            await self.feed.open()
        except RunNotFound:
            if self.first == ROOT:
                raise Refused(
                    f"`after` is no event of {self.feed.run_id}, or its retention has passed."
                ) from None
            self.feed.closed = True  # A child's retention can pass while its parent runs.
        while self.feed.items and self.taken < self._mark.taken:
            self.take()

    def bookmark(self) -> Bookmark:
        execution = "" if self.feed.execution == self.first else self.feed.execution
        children = {key: child.bookmark() for key, child in self.children.items()}
        return Bookmark(execution, self.taken, children)


async def _executions(client: "Client", run_id: str, back_to: str | None = None) -> list[str]:
    """The run's retained executions, through continue-as-new and retries, oldest first."""
    execution: str | None = (await describe(client.temporal.get_workflow_handle(run_id))).run_id
    chain: list[str] = []
    while execution and back_to not in chain[-1:]:
        handle = client.temporal.get_workflow_handle(run_id, run_id=execution)
        try:
            with found(run_id):
                start = await anext(handle.fetch_history_events(page_size=1))
        except RunNotFound:
            break
        chain.append(execution)
        attributes_of(start).ClearField("input")
        await decode(client, run_id, start)
        execution = Record(run_id, execution, [start]).previous
    return chain[::-1]


async def _retry_of(client: "Client", run_id: str, execution: str) -> str | None:
    chain = await _executions(client, run_id, back_to=execution)
    return chain[1] if chain[:1] == [execution] and chain[1:] else None


def _spell(mark: Bookmark) -> str:
    return urlsafe_b64encode(zlib.compress(to_json(mark))).decode().rstrip("=")


def _parse(id: Any) -> Bookmark:
    try:
        data = zlib.decompressobj().decompress(urlsafe_b64decode(id + "=="), MAX_BOOKMARK_BYTES)
        return BOOKMARK.validate_json(data)
    except (ValueError, TypeError, zlib.error):
        raise Refused("`after` must be the id of an event.") from None
