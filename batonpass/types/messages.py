"""The transcript, in no provider's format."""

from typing import Annotated, Any, Literal

from pydantic import Field

from batonpass.types.base import Wire, digest, stored_as, tag
from batonpass.types.files import Attachments, when_any


class Call(Wire):
    """A tool call, as the model wrote it."""

    name: str
    arguments: str = "{}"
    """JSON text, which may be empty or broken."""
    id: str = ""
    """Ours: `TURN.POSITION`. Unique in its message, but not across a conversation's runs."""
    provider_id: str = ""
    """The provider's, which may be empty or repeated. Only for echoing to that provider."""


class UserMessage(Wire):
    """A run's input, or a message that was sent to it."""

    role: Literal["user"] = tag("user")
    text: str
    by: str | None = None
    files: Attachments = []
    """The files that came with it."""
    message_id: str | None = None
    """The `id` that `client.say` gave the message."""


class AssistantMessage(Wire):
    """What the model said in one turn, and the tools that it called."""

    role: Literal["assistant"] = tag("assistant")
    agent: str = ""
    model: str = ""
    text: str = ""
    calls: list[Call] = []
    native: dict[str, Any] | None = None
    """Reasoning state that `model` wants echoed. Opaque to all but its provider."""
    cut: bool = False
    """The agent was interrupted in a streamed reply, and `text` is as far as it had come."""
    refused_files: Annotated[dict[str, str], when_any()] = {}
    """The files that `model` refused for this reply, and is not sent again: names, by their ids."""

    @property
    def digest(self) -> str:
        return digest(self.encode().decode(), length=16)


class ToolResult(Wire):
    """The result of one tool call, as the model reads it."""

    role: Literal["tool"] = tag("tool")
    call_id: str
    name: str
    text: str
    is_error: bool = False
    files: Attachments = []
    """The files that the tool returned."""


class Summary(Wire):
    """Stands in for all that precedes it, except the last `keep` entries."""

    role: Literal["summary"] = tag("summary")
    text: str
    keep: int = 0
    files: Attachments = []
    """The latest files that people sent, which stay in view."""


Message = UserMessage | AssistantMessage | ToolResult
"""Any message. Test its `role` to learn which kind."""
Entry = Annotated[Message | Summary, Field(discriminator="role")]
"""One entry of a transcript: a message, or a summary of older ones."""


class Segment(Wire):
    """Entries that are carried by reference: a stored blob, or the start of a conversation."""

    source: Literal["blob", "conversation"] = "blob"
    key: str
    count: int


class TranscriptState(Wire):
    """An append-only transcript: the stored segments, then the entries."""

    stored: Annotated[list[Segment], stored_as("sealed")] = []
    entries: list[Entry] = []

    @property
    def offset(self) -> int:
        return sum(segment.count for segment in self.stored)

    @property
    def length(self) -> int:
        return self.offset + len(self.entries)
