"""Runs that belong together."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

current_group: ContextVar[str | None] = ContextVar("batonpass_group", default=None)


@contextmanager
def group(id: str | None = None) -> Iterator[str]:
    """Runs started inside the block, and their children, share this group id."""
    id = id or f"group-{uuid.uuid4().hex[:12]}"
    token = current_group.set(id)
    try:
        yield id
    finally:
        current_group.reset(token)
