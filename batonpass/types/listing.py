"""What a search of the namespace gives."""

from datetime import datetime
from typing import Literal, TypeVar

from batonpass.types.base import Wire

T = TypeVar("T")

RunState = Literal["running", "suspended", "idle"]
RunStatus = Literal["running", "completed", "failed", "cancelled", "terminated", "timed_out"]


class Page(list[T]):
    next_page: str | None = None
    """Pass it as `page`, with the same filters, for more. None on the last page."""


class RunInfo(Wire):
    """With encryption keys, `task`, `group` and `label` are digests."""

    id: str
    status: RunStatus
    """Temporal's."""
    state: str | None = None
    """While it runs: running, suspended or idle. Afterwards: how it ended, if it could say."""
    agent: str | None = None
    root: str | None = None
    task: str | None = None
    group: str | None = None
    label: str | None = None
    started_at: datetime
    """Of its latest execution."""
    closed_at: datetime | None = None
