"""An event's id, which says how far each open history of the tree has been read."""

import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Any, NamedTuple

from pydantic import TypeAdapter
from pydantic_core import to_json

from batonpass.types.errors import Refused

MAX_BOOKMARK_BYTES = 2**20


class Bookmark(NamedTuple):
    execution: str
    """It is empty for the execution with which a child began."""
    taken: int
    children: "dict[int, Bookmark]"


BEGINNING = Bookmark("", 0, {})
BOOKMARK = TypeAdapter(Bookmark)


def spell(mark: Bookmark) -> str:
    return urlsafe_b64encode(zlib.compress(to_json(mark))).decode().rstrip("=")


def parse(id: Any) -> Bookmark:
    try:
        data = zlib.decompressobj().decompress(urlsafe_b64decode(id + "=="), MAX_BOOKMARK_BYTES)
        return BOOKMARK.validate_json(data)
    except (ValueError, TypeError, zlib.error):
        raise Refused("`after` must be the id of an event.") from None
