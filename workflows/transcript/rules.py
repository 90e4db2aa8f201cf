"""The transcript only grows. These rules say what is added, and what workers have yet to see."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from batonpass.types.base import Wire
from batonpass.types.checkpoint import Checkpoint, Conversation, UnreadFailure
from batonpass.types.messages import Entry, Segment, ToolResult, UserMessage
from batonpass.types.pages import PAGE_BYTES, TranscriptPage, TranscriptTail
from batonpass.types.steps import RunTasks

W = TypeVar("W", bound=Wire)

# Recorded histories depend on this: changing it needs a `workflow.patched` marker.
STORE_FROM_BYTES = 96 * 2**10
"""A shorter transcript travels whole, so that an ordinary run never needs the store."""


class TranscriptRules:
    def __init__(self, state: Checkpoint) -> None:
        self.state = state
        self._sent = state.transcript.length

    def extend(self, entries: Iterable[Entry]) -> None:
        self.state.transcript.entries.extend(entries)

    def begin_with(self, conversation: Conversation, length: int) -> None:
        """Put what earlier runs said in the conversation first, by reference."""
        conversation.base = conversation.saved = length
        if length:
            segment = Segment(source="conversation", key=conversation.key, count=length)
            self.state.transcript.stored.append(segment)

    def read_inbox(self) -> None:
        self.extend(
            UserMessage(text=each.text, by=each.by, files=each.files, message_id=each.message_id)
            for each in self.state.inbox
        )
        self.state.inbox = []

    def add_results(self) -> None:
        """Close the turn's steps, and add their results in the order of the calls."""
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

    def take_unsent(self) -> TranscriptTail:
        """What was added since the last turn. If that is a lot, the worker queries for it."""
        transcript = self.state.transcript
        start = max(self._sent, transcript.offset)
        entries = transcript.entries[start - transcript.offset :]
        self._sent = transcript.length
        if sum(len(entry.encode()) for entry in entries) > PAGE_BYTES:
            return TranscriptTail(start=transcript.length)
        return TranscriptTail(start=start, entries=entries)

    def page(self, start: int) -> TranscriptPage:
        transcript = self.state.transcript
        first = max(start, transcript.offset)
        return TranscriptPage(
            start=first,
            entries=page_of(transcript.entries[first - transcript.offset :]),
            stored=transcript.stored if start < first else [],
        )

    def savable_length(self) -> int:
        """How much may go to the conversation, which takes nothing back.

        That leaves out a child's failure that no model has read, since a retry replaces it.
        """
        failure = None if self.state.finish else self.state.unread_failure
        return failure.at if failure else self.state.transcript.length

    def storable(self) -> range:
        """The entries to carry by reference from now on: none, or all that no retry replaces."""
        transcript, failure = self.state.transcript, self.state.unread_failure
        end = failure.at if failure else transcript.length
        size = sum(len(entry.encode()) for entry in transcript.entries[: end - transcript.offset])
        return range(transcript.offset, end if size > STORE_FROM_BYTES else 0)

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
