"""What a search of the namespace gives."""

from datetime import datetime
from typing import Literal, TypeVar

from batonpass.types.base import JsonObject, Wire

T = TypeVar("T")

RunState = Literal["running", "suspended", "idle"]
RunStatus = Literal["running", "completed", "failed", "cancelled", "terminated", "timed_out"]


class Page(list[T]):
    """A list that holds one page of a search's results."""

    next_page: str | None = None
    """Pass it as `page`, with the same filters, for more. None on the last page."""


class RunOrigin(Wire):
    """Whose run this is: what its root was started with, which all of its children share."""

    root_id: str
    label: str | None = None
    user: str | None = None
    group: str | None = None
    conversation_id: str | None = None
    metadata: JsonObject = {}


class RunInfo(Wire):
    """A run in a list. With encryption, `task`, `group` and `label` are digests."""

    id: str
    status: RunStatus
    """The status of its workflow in Temporal."""
    state: str | None = None
    """While it runs: running, suspended or idle. Afterwards: how it ended, if it could say."""
    agent: str | None = None
    root: str | None = None
    task: str | None = None
    group: str | None = None
    label: str | None = None
    started_at: datetime
    """When its latest execution started."""
    closed_at: datetime | None = None
