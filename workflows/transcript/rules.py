"""The workflow's side of the log: what has been appended, and what workers have yet to see."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from batonpass.types.activities import PAGE_BYTES, TranscriptPage, TranscriptTail
from batonpass.types.base import Wire
from batonpass.types.checkpoint import Checkpoint, UnreadFailure
from batonpass.types.messages import Entry, Segment, ToolResult, UserMessage
from batonpass.types.steps import RunTasks

W = TypeVar("W", bound=Wire)

STORE_FROM_BYTES = 96 * 2**10
"""A shorter log travels whole, so that an ordinary run never needs the store."""


class TranscriptRules:
    def __init__(self, state: Checkpoint) -> None:
        self.state = state
        self.sent = state.transcript.length

    def extend(self, entries: Iterable[Entry]) -> None:
        self.state.transcript.entries.extend(entries)

    def read_inbox(self) -> None:
        self.extend(UserMessage(text=letter.text, by=letter.by) for letter in self.state.inbox)
        self.state.inbox = []

    def file_results(self) -> None:
        """Move the turn's results into the log, in the order of the calls."""
        state = self.state
        numbers = (n for step in state.steps if isinstance(step, RunTasks) for n in step.numbers)
        if any(state.tasks[number - 1].status == "failed" for number in numbers):
            state.unread_failure = UnreadFailure(at=state.transcript.length, steps=state.steps)
        self.extend(
            ToolResult(call_id=step.id, name=step.name, **dict(step.result))
            for step in state.steps
            if step.id and step.result
        )
        state.steps = []

    def news(self) -> TranscriptTail:
        """What has been appended since the last turn. If that is a lot, workers page through it."""
        log = self.state.transcript
        start = max(self.sent, log.offset)
        entries = log.entries[start - log.offset :]
        self.sent = log.length
        if sum(len(entry.encode()) for entry in entries) > PAGE_BYTES:
            return TranscriptTail(start=log.length)
        return TranscriptTail(start=start, entries=entries)

    def page(self, start: int) -> TranscriptPage:
        log = self.state.transcript
        first = max(start, log.offset)
        sealed = log.stored if start < first else []
        return TranscriptPage(
            start=first, entries=page_of(log.entries[first - log.offset :]), stored=sealed
        )

    def storable(self) -> range:
        """The entries to carry by reference from now on. A retry may rewrite unread ones."""
        log = self.state.transcript
        end = self.state.unread_failure.at if self.state.unread_failure else log.length
        size = sum(len(entry.encode()) for entry in log.entries[: end - log.offset])
        return range(log.offset, end if size > STORE_FROM_BYTES else 0)

    def mark_stored(self, segment: Segment) -> None:
        self.state.transcript.stored.append(segment)
        del self.state.transcript.entries[: segment.count]


def page_of(items: Sequence[W]) -> list[W]:
    """As many as fit a page, and at least one."""
    page: list[W] = []
    size = 0
    for item in items:
        size += len(item.encode())
        if page and size > PAGE_BYTES:
            break
        page.append(item)
    return page
