"""Runs' ids, as users give them."""

import uuid
from typing import Any

from batonpass.types.errors import Refused


def checked(id: Any) -> str:
    if not (isinstance(id, str) and id and id.encode(errors="replace").decode() == id):
        raise Refused(f"A run's id must be text and not empty, unlike {id!r}.")
    return id


def checked_or_new(id: str | None) -> str:
    """An empty id is refused. A random one in its place would let a repeated start run twice."""
    return f"run-{uuid.uuid4().hex[:16]}" if id is None else checked(id)
