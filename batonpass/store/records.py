"""What the store's operations return."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Claim:
    """Who holds a conversation, which agent last had it, and how many entries it has."""

    holder: str
    agent: str | None
    length: int


@dataclass(frozen=True)
class Memory:
    """One fact in long-term memory."""

    id: str
    text: str
    created_at: datetime


@dataclass(frozen=True)
class Pruned:
    """The blobs that were deleted, or would be in a dry run, and those that stay."""

    count: int
    bytes: int
    kept_count: int
    kept_bytes: int
