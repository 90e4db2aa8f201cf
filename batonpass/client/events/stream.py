"""The event stream: the histories of a tree's executions, merged. It needs no worker.

A child's events lie between the two entries with which its parent's history opens and closes it.
In a streamed run, the text of open turns is added from the store whenever no history has news.
"""

from collections.abc import AsyncGenerator, Iterator

from batonpass.client.core.commands import Address, locate
from batonpass.client.core.connection import Connection
from batonpass.client.core.executions import chain, last_execution
from batonpass.client.events.bookmarks import BEGINNING, Bookmark, parse, spell
from batonpass.client.events.feeds import Child, Feed, Reading
from batonpass.client.events.texts import StreamedTurn, Texts
from batonpass.types.errors import ConfigError, Refused, RunNotFound
from batonpass.types.events import Event, RequestOpened, TurnEnded, TurnStarted

ROOT = ""
"""Stands for a root's first execution, which no parent names. Its bookmarks always name one."""


async def stream(
    client: Connection,
    run_id: str,
    after: str | None = None,
    *,
    follow: bool = True,
    address: Address | None = None,
    unreadable: list[ConfigError] | None = None,
) -> AsyncGenerator[Event, None]:
    """The events until the tree has ended or, without `follow`, as far as it has come.

    Only a viewer who follows is given text deltas.

    A payload that cannot be read raises `ConfigError`. If the caller passes a list as `unreadable`,
    the error is put there instead, and only that agent's events stop short.
    """
    address = address or await locate(client, run_id)
    root_id, position = address.root_id, address.position
    mark = parse(after) if after else Bookmark((await chain(client, root_id))[0], 0, {})
    reading = Reading(client, follow, unreadable)
    texts, id = Texts(client.store, reading.changed), after or ""

    def is_wanted(event: Event) -> bool:
        return tuple(event.position[: len(position)]) == position

    try:
        root = Cursor(reading, root_id, ROOT, mark)
        while True:
            reading.changed.clear()
            if not await root.advance():
                if not (retry := await _retry_of(client, root_id, root.feed.execution)):
                    return
                root = Cursor(reading, root_id, ROOT, Bookmark(retry, 0, {}))
            elif taken := await _take_earliest(root):
                event, turn = taken
                if not is_wanted(event):
                    continue
                for text in texts.before(event, turn, id) if turn and follow else ():
                    yield text
                id = spell(root.bookmark())
                yield event.model_copy(update={"id": id})
            elif follow:
                turns = [c.turn for c in root.walk() if c.turn and is_wanted(c.turn.started)]
                for text in texts.news(turns, id):
                    yield text
                await reading.wait()
            else:
                return
    finally:
        texts.close()
        for task in reading.polls:
            task.cancel()


async def _take_earliest(root: "Cursor") -> tuple[Event, StreamedTurn | None] | None:
    """Take the earliest of the cursors' next events, with the streamed turn that it falls in.

    Call `root.advance` first.
    """
    while True:
        ready = [cursor for cursor in root.walk() if cursor.event]
        cursor = min(ready, key=lambda each: each.feed.items[0].at, default=None)
        if cursor is None or (event := cursor.event) is None:
            return None
        # A request comes through the root, and must not overtake the turn that led to it.
        if isinstance(event, RequestOpened) and event is not root.reading.checked:
            root.reading.checked = event
            for asker in root.walk():
                if (
                    asker is not root
                    and asker.feed.run_id == event.run_id
                    and not asker.feed.closed
                ):
                    await asker.feed.read(wait=False)
            continue
        before = cursor.turn
        cursor.take()
        return event, cursor.turn or before


class Cursor:
    """A place in one agent's history, and in those of its open children."""

    def __init__(self, reading: Reading, run_id: str, first: str, mark: Bookmark = BEGINNING):
        self.reading, self.first, self._mark = reading, first, mark
        self.feed = Feed(reading, run_id, mark.execution or first)
        self.ended_with: str | None = None
        """The execution with which a child ended, if its parent's history says so yet."""
        self.taken = 0
        self.children: dict[int, Cursor] = {}
        self.turn: StreamedTurn | None = None
        """The streamed turn that is open at this place."""

    @property
    def event(self) -> Event | None:
        item = self.feed.items[0] if self.feed.items else None
        return None if isinstance(item, Child) else item

    def walk(self) -> "Iterator[Cursor]":
        yield self
        for child in self.children.values():
            yield from child.walk()

    def take(self) -> None:
        item = self.feed.items.popleft()
        self.taken += 1
        if isinstance(item, TurnStarted):
            key = self.feed.take_draft_key()
            self.turn = StreamedTurn(key, item) if key else None
        elif isinstance(item, TurnEnded):
            self.turn = None
        elif isinstance(item, Child) and item.ended:
            del self.children[item.key]
        elif isinstance(item, Child):
            mark = self._mark.children.get(item.key, BEGINNING)
            child = self.children[item.key] = Cursor(
                self.reading, item.run_id, item.execution, mark
            )
            child.ended_with = self.feed.ended_with.get(item.key)

    async def advance(self) -> bool:
        """Move this cursor and those under it up to their next events. False if none is left."""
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
                # When not following, a child that is still open must not hold its parent up.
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
            await self._skip_expired()
        while self.feed.items and self.taken < self._mark.taken:
            self.take()

    async def _skip_expired(self) -> None:
        """Go on with the child's oldest retained execution, if it has one."""
        client, run_id = self.reading.client, self.feed.run_id
        last = self.ended_with or await last_execution(client, run_id, self.first)
        self.feed.closed = True
        self.feed.continued_as = next(iter(await chain(client, run_id, last)), None)

    def bookmark(self) -> Bookmark:
        execution = "" if self.feed.execution == self.first else self.feed.execution
        children = {key: child.bookmark() for key, child in self.children.items()}
        return Bookmark(execution, self.taken, children)


async def _retry_of(client: Connection, run_id: str, execution: str) -> str | None:
    executions = await chain(client, run_id, back_to=execution)
    return executions[1] if executions[:1] == [execution] and executions[1:] else None
