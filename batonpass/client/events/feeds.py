"""Reading executions' histories as they grow, each into a queue of events."""

import asyncio
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from pydantic import ValidationError
from temporalio.api.history.v1 import HistoryEvent

from batonpass.client.core.connection import Connection
from batonpass.client.core.lookup import found
from batonpass.client.core.records import Record, attributes_of, decode, kind_of, payloads_in, read
from batonpass.client.core.results import filled_in
from batonpass.client.events.reader import EventReader, time_of
from batonpass.store.envelope import draft_key
from batonpass.types.errors import ConfigError
from batonpass.types.events import Event
from batonpass.types.result import Result


@dataclass(frozen=True)
class Child:
    """A parent's entry for the start or the end of a child."""

    at: datetime
    key: int
    run_id: str
    execution: str
    ended: bool


class Reading:
    """What the feeds of one stream share."""

    def __init__(
        self, client: Connection, follow: bool, unreadable: list[ConfigError] | None
    ) -> None:
        self.client, self.follow, self.unreadable = client, follow, unreadable
        self.changed = asyncio.Event()
        self.polls: set[asyncio.Task[None]] = set()
        self.checked: Event | None = None

    def poll(self, feed: "Feed") -> None:
        task = asyncio.create_task(feed.read(wait=True))
        task.add_done_callback(lambda _: self.changed.set())
        self.polls.add(task)

    async def wait(self) -> None:
        """Wait until any history has grown. A poll's error is raised here."""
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
        self.ended_with: dict[int, str] = {}
        """The last execution of each child that has ended, by the child's key."""
        self._reader, self._last, self._lock = EventReader(run_id), 0, asyncio.Lock()

    def take_draft_key(self) -> str | None:
        """Call it once for each `turn_started` that is taken. None if that is not streamed."""
        activity_id = self._reader.streamed_turns.popleft()
        return activity_id and draft_key(self.execution, activity_id)

    async def open(self) -> None:
        self.opened = True
        try:
            await self.read(wait=False)
        except ConfigError as error:
            if self.reading.unreadable is None:
                raise
            self.reading.unreadable.append(error)
            self.closed = True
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
                        await self._decode(entry)
                        self._add(entry)

    async def _decode(self, entry: HistoryEvent) -> None:
        client = self.reading.client
        is_stored = any(payload.external_payloads for payload in payloads_in(entry))
        if is_stored and self.reading.unreadable is not None:
            await client.store.check()  # This fails at once, where decoding waits out an outage.
        await decode(client, self.run_id, entry)
        if kind_of(entry) == "workflow_execution_completed" and not self._reader.position:
            payloads = attributes_of(entry).result
            with suppress(ValidationError):  # The event reader reports this.
                if "tasks" in (result := read(payloads, Result)).omitted:
                    result = await filled_in(client, self.run_id, result, self.execution)
                    payloads.payloads[0].data = result.encode()

    def _add(self, entry: HistoryEvent) -> None:
        kind, body = kind_of(entry), attributes_of(entry)
        self._last = entry.event_id
        self.items += self._reader.read(entry)
        if kind.startswith("child_workflow_execution_"):
            named, ended = body.workflow_execution, not kind.endswith("started")
            key = body.initiated_event_id
            if ended:
                self.ended_with[key] = named.run_id
            self.items.append(Child(time_of(entry), key, named.workflow_id, named.run_id, ended))
        if kind.startswith("workflow_execution_"):
            self.closed = Record(self.run_id, self.execution, [entry]).status != "running"
        if kind == "workflow_execution_continued_as_new":
            self.continued_as = body.new_execution_run_id
        if self.items or self.closed:
            self.reading.changed.set()
