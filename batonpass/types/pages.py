"""The parts in which a worker gets a transcript and artifacts from their workflow."""

from typing import Annotated, Self

from batonpass.types.artifacts import Artifact
from batonpass.types.base import BRIEF_FROM_BYTES, Wire, stored_as
from batonpass.types.messages import AssistantMessage, Entry, Segment

PAGE_BYTES = 96 * 2**10
"""Under the size at which payloads go to the store."""


class TranscriptTail(Wire):
    """The end of a transcript. A worker that lacks what comes before `start` queries for it."""

    start: int = 0
    entries: list[Entry] = []
    last_reply: str | None = None
    """The digest of the model's reply just before `start`, which its worker has kept."""

    def brief(self) -> Self:
        reply = self.entries[0] if self.entries else None
        if not isinstance(reply, AssistantMessage) or len(reply.encode()) < BRIEF_FROM_BYTES:
            return self
        rest = {"start": self.start + 1, "entries": self.entries[1:], "last_reply": reply.digest}
        return self.model_copy(update=rest)


class TranscriptPage(TranscriptTail):
    """The `log` query's reply. If `start` is past what was asked for, `stored` has the rest."""

    stored: Annotated[list[Segment], stored_as("sealed")] = []


class ArtifactPage(Wire):
    artifacts: list[Artifact] = []
