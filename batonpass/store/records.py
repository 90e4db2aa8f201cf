"""What the store's operations return."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple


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


class Piece(NamedTuple):
    """A part of a draft, which is the text of a reply that a model is still writing."""

    turn: str
    position: int
    starts_over: bool
    """The text replaces what came before it. Otherwise it follows the piece at `position - 1`."""
    text: str
