"""Files in a request: what each provider takes, and putting their bytes in at the last moment.

A transcript's encoded form is kept from turn to turn. It holds a short placeholder for each file,
so that a worker does not keep the bytes as well.
"""

import base64
import secrets
from dataclasses import dataclass

from batonpass.agents.file_limits import FileLimits
from batonpass.agents.model import ModelRequest
from batonpass.types.files import VIEWABLE, Attachment

_IMAGES = VIEWABLE - {"application/pdf"}

LIMITS = {
    # A request has at most 32 MB, and an image 5 MiB, both as base64.
    "anthropic": FileLimits(max_image_bytes=5 * 2**20 * 3 // 4, max_total_bytes=22_000_000),
    # A request has at most 20 MB, as base64.
    "gemini": FileLimits(media_types=_IMAGES - {"image/gif"}, max_total_bytes=14_000_000),
    "ollama": FileLimits(media_types=_IMAGES - {"image/gif"}),
    "deepseek": FileLimits(media_types=()),
}
"""The limits of the providers that take less than the default."""

# It never leaves this process, so no text in a transcript can pass for a placeholder.
_MARK = secrets.token_hex(16)


@dataclass(frozen=True)
class Base64:
    """Stands in an item for a file's bytes, with `prefix` before them."""

    file: Attachment
    prefix: str = ""

    @classmethod
    def url(cls, file: Attachment) -> "Base64":
        return cls(file, f"data:{file.media_type};base64,")


def placeholder(value: object) -> str:
    """For `json`, which asks this about each value that it cannot write."""
    if not isinstance(value, Base64):
        raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")
    return f"{value.prefix}{_MARK}{value.file.id}{_MARK}"


def is_image(file: Attachment) -> bool:
    return file.media_type.startswith("image/")


def pdf_name(file: Attachment) -> str:
    """The name to send. OpenAI tells a document's type by its name's ending."""
    unmarked = file.media_type == "application/pdf" and not file.name.endswith(".pdf")
    return f"{file.name}.pdf" if unmarked else file.name


def with_files(encoded: bytes, request: ModelRequest) -> bytes:
    """The encoded items, with each file's bytes in place of its placeholder."""
    files = {f.id: f for each in request.messages if each.role != "assistant" for f in each.files}
    if not files:
        return encoded
    pieces = encoded.split(_MARK.encode())
    pieces[1::2] = (base64.b64encode(request.read(files[id.decode()])) for id in pieces[1::2])
    return b"".join(pieces)
