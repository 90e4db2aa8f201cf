"""The workflow's side of the log: what has been appended, and what workers have yet to see."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from batonpass.types.activities import PAGE_BYTES, LogPage, LogTail
from batonpass.types.base import Wire
from batonpass.types.checkpoint import Checkpoint, Unread
from batonpass.types.messages import Entry, Segment, ToolResult, UserMessage
from batonpass.types.steps import RunTasks

W = TypeVar("W", bound=Wire)

SEAL_BYTES = 96 * 2**10
"""A shorter log travels whole, so that an ordinary run never needs the store."""


class Journal:
    def __init__(self, state: Checkpoint) -> None:
        self.state = state
        self.sent = state.log.length

    def extend(self, entries: Iterable[Entry]) -> None:
        self.state.log.entries.extend(entries)

    def read_inbox(self) -> None:
        self.extend(UserMessage(text=letter.text, by=letter.by) for letter in self.state.inbox)
        self.state.inbox = []

    def file_results(self) -> None:
        """Move the turn's results into the log, in the order of the calls."""
        state = self.state
        numbers = (n for step in state.steps if isinstance(step, RunTasks) for n in step.numbers)
        if any(state.tasks[number - 1].status == "failed" for number in numbers):
            state.unread = Unread(at=state.log.length, steps=state.steps)
        self.extend(
            ToolResult(call_id=step.id, name=step.name, **dict(step.result))
            for step in state.steps
            if step.id and step.result
        )
        state.steps = []

    def news(self) -> LogTail:
        """What has been appended since the last turn. If that is a lot, workers page through it."""
        log = self.state.log
        start = max(self.sent, log.offset)
        entries = log.entries[start - log.offset :]
        self.sent = log.length
        if sum(len(entry.encode()) for entry in entries) > PAGE_BYTES:
            return LogTail(start=log.length)
        return LogTail(start=start, entries=entries)

    def page(self, start: int) -> LogPage:
        log = self.state.log
        first = max(start, log.offset)
        sealed = log.sealed if start < first else []
        return LogPage(
            start=first, entries=page_of(log.entries[first - log.offset :]), sealed=sealed
        )

    def sealable(self) -> range:
        """The entries to carry by reference from now on. A retry may rewrite unread ones."""
        log = self.state.log
        end = self.state.unread.at if self.state.unread else log.length
        size = sum(len(entry.encode()) for entry in log.entries[: end - log.offset])
        return range(log.offset, end if size > SEAL_BYTES else 0)

    def seal(self, segment: Segment) -> None:
        self.state.log.sealed.append(segment)
        del self.state.log.entries[: segment.count]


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
