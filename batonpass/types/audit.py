"""The audit trail: who was asked what, who answered, and what came of it."""

from datetime import datetime
from typing import Literal

from batonpass.types.base import Json, JsonObject, Wire
from batonpass.types.requests import RequestKind

AuditType = Literal["request", "vote", "escalation", "decision", "refusal", "outcome"]
OutcomeStatus = Literal["ok", "deferred", "error", "failed", "unknown", "stopped"]


class AuditEntry(Wire):
    """One thing that happened to a request. A field that does not apply to its `type` is empty."""

    id: str
    """The same however often the entry is read or exported."""
    at: datetime
    type: AuditType
    root_id: str
    """The run."""
    label: str | None = None
    """The run's `label`."""
    user: str | None = None
    """The run's `user`."""
    request_id: str | None = None
    kind: RequestKind | None = None
    agent: str | None = None
    """The agent that asked."""
    tool: str | None = None
    prompt: str | None = None
    arguments: JsonObject | None = None
    """As requested or, for a decision and an outcome, the final ones. For a vote, its edits."""
    people: list[str] = []
    """Who voted, decided, was refused, or allowed the call."""
    verified: bool = False
    """Whether `people` come from signed answers. Otherwise they are the caller's claim."""
    groups: list[str] = []
    """The groups of the person who voted."""
    ok: bool | None = None
    """The verdict of a vote or a decision."""
    status: str | None = None
    """A decision's `how`. For an outcome: ok, deferred, error, failed, unknown or stopped."""
    text: str | None = None
    """Who is needed, a person's reason, the cause of a refusal, or the start of a call's result."""
    data: Json = None
    """What a request shows besides its prompt, or what a person answered."""
    token: str | None = None
    """A vote's signed answer, which anybody who has the public key can verify again."""


class AuditBatch(Wire):
    entries: list[AuditEntry]
