"""Files: the bytes that users give, and the reference to them that a run's history holds."""

import base64
import hashlib
import mimetypes
import os
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    ValidationError,
    WithJsonSchema,
    model_validator,
)

from batonpass.types.base import Strict, explain
from batonpass.types.errors import Refused

MAX_FILE_BYTES = 32 * 2**20
MAX_FILES = 100
"""In one message, or in one tool's result."""
MAX_TEXT_CHARS = 50_000
"""A model is shown this much of a text file. The `read_artifact` tool reads on from there."""
MAX_INLINE_BYTES = 2**20
"""For the files that one message brings as JSON, since those stay in history."""

# Providers refuse a file whose stated type is not its real one, so these outrank what is stated.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "application/pdf": rb"%PDF-",
}
VIEWABLE = frozenset(_SIGNATURES)
"""The media types that most models take."""

_TEXT = re.compile(
    r"text/.+|message/rfc822"
    r"|application/(x-|.+\+)?(json|ndjson|jsonl|xml|yaml|toml|sql|javascript|sh)"
)
_UNKNOWN = "application/octet-stream"
# Browsers state the second for a type that they do not know, and on Windows the third for CSV.
_VAGUE = ("", _UNKNOWN, "application/vnd.ms-excel")

# Python's own table, without the machine's, so that a name means the same on every worker.
_BY_NAME = mimetypes.MimeTypes()
for _suffix in (".md", ".log", ".toml", ".yaml", ".yml", ".jsonl", ".ndjson", ".ini", ".eml"):
    _BY_NAME.add_type("text/plain", _suffix)


def _from_base64(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return base64.b64decode("".join(value.split()), altchars=b"-_", validate=True)
    except ValueError:
        raise ValueError("expected the file's bytes, in JSON as base64, and no URL") from None


def _within_limits(data: bytes) -> bytes:
    if not data:
        raise ValueError("the file is empty")
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"the file is over the limit of {MAX_FILE_BYTES // 2**20} MiB")
    return data


def _plain_media_type(stated: str) -> str:
    plain = stated.partition(";")[0].strip().lower()
    if plain and not re.fullmatch(r"[a-z0-9.+_-]+/[a-z0-9.+_-]+", plain):
        raise ValueError("expected a media type, such as image/png")
    return plain


def _as_typed(name: str) -> str:
    """A model must be able to write the name. macOS splits accents off, and uses odd spaces."""
    return re.sub(r"\s", " ", unicodedata.normalize("NFC", name))[:200]


Data = Annotated[
    bytes,
    BeforeValidator(_from_base64),
    AfterValidator(_within_limits),
    PlainSerializer(lambda data: base64.b64encode(data).decode(), when_used="json"),
    WithJsonSchema({"type": "string", "contentEncoding": "base64"}),
]
MediaType = Annotated[str, Field(max_length=200), AfterValidator(_plain_media_type)]
FileName = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_as_typed)]


def _media_type_of(data: bytes, name: str, stated: str) -> str:
    for media_type, signature in _SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            return media_type
    named, compression = _BY_NAME.guess_type(f"file{Path(name).suffix}")
    if named and not compression and stated in _VAGUE:
        return named
    return stated or _UNKNOWN


class File(Strict):
    """An image, a PDF or any other file, to give to an agent or to return from a tool.

    Make one with `File.read(path)`, or with `File(name="chart.png", data=png)`.
    """

    name: FileName
    """The name of the artifact that it becomes."""
    data: Data = Field(repr=False)
    """Its bytes. In JSON they are base64."""
    media_type: MediaType = ""
    """An image's or a PDF's is read from its first bytes. Any other defaults to its name's."""

    @model_validator(mode="after")
    def _settle_media_type(self) -> Self:
        self.media_type = _media_type_of(self.data, self.name, self.media_type)
        return self

    @classmethod
    def read(
        cls, path: str | os.PathLike[str], *, name: str | None = None, media_type: str = ""
    ) -> Self:
        """The file at this path. Raises `Refused` if it is missing, empty or over 32 MiB."""
        if "://" in str(path):
            raise Refused("batonpass fetches no URL. Download the file, and give its path.")
        try:
            with Path(path).expanduser().open("rb") as opened:
                data = opened.read(MAX_FILE_BYTES + 1)
            # A name on disk need not be UTF-8, as JSON must.
            name = name or Path(path).name.encode(errors="replace").decode()[-200:]
            return cls(name=name, data=data, media_type=media_type)
        except OSError as error:
            raise Refused(f"{path} cannot be read: {error.strerror}.") from None
        except ValidationError as error:
            cause = explain(error).removeprefix("data: Value error, ")
            raise Refused(f"{path} cannot be used: {cause}.") from None


class Attachment(Strict):
    """A file as a message, an event or an artifact holds it. `Client.read_file` gives its bytes."""

    name: FileName
    media_type: MediaType = ""
    size: int = Field(default=0, ge=0, le=MAX_FILE_BYTES)
    """In bytes. It is not needed with `data`."""
    key: str | None = Field(default=None, pattern="^sha256:[0-9a-f]{64}$")
    """Where the store has the bytes. It cannot be guessed, and whoever has it can read them."""
    data: Data | None = Field(default=None, repr=False)
    """The bytes themselves, of a small file that came as JSON."""

    @model_validator(mode="after")
    def _is_in_one_place(self) -> Self:
        if (self.key is None) == (self.data is None):
            raise ValueError("a file needs its bytes in `data`, as base64, and then no `key`")
        if self.data:
            self.size = len(self.data)
            self.media_type = _media_type_of(self.data, self.name, self.media_type)
        return self

    @classmethod
    def of(cls, file: File) -> Self:
        """With the bytes still in it."""
        return cls(name=file.name, media_type=file.media_type, data=file.data)

    @property
    def id(self) -> str:
        """Tells files with one name apart."""
        return (self.key or hashlib.sha256(self.data or b"").hexdigest())[-32:]

    @property
    def is_text(self) -> bool:
        return bool(_TEXT.fullmatch(self.media_type))

    def decode(self, data: bytes) -> str:
        """The text in this file's bytes. Raises `ValueError` unless they are UTF-8."""
        with suppress(UnicodeDecodeError):
            # UTF-16 can pass for UTF-8, but for its NUL characters.
            if "\0" not in (text := data.decode("utf-8-sig")):
                return text
        raise ValueError("it is not text in UTF-8, and must be saved as that")

    @property
    def label(self) -> str:
        return f"{self.name} ({self.media_type}, {size_in_words(self.size)})"


def size_in_words(size: int) -> str:
    if size < 1000:
        return f"{size} bytes"
    return f"{size / 1e3:.0f} kB" if size < 999_500 else f"{size / 1e6:.1f} MB"


def _small_if_inline(files: list[Attachment]) -> list[Attachment]:
    if inline_bytes(files) > MAX_INLINE_BYTES:
        raise ValueError(
            f"files that come as JSON take at most {MAX_INLINE_BYTES // 2**20} MiB together. "
            "Send larger ones with the Python client or the command line"
        )
    return files


def inline_bytes(files: Sequence[Attachment]) -> int:
    return sum(file.size for file in files if file.data)


def when_any() -> Any:
    """Leaves an empty field out, so that a run without files reads as it did in 0.1.0."""
    return Field(exclude_if=lambda value: not value)


Attachments = Annotated[list[Attachment], when_any()]
SentFiles = Annotated[Attachments, Field(max_length=MAX_FILES), AfterValidator(_small_if_inline)]
"""Those that come from outside, with a start, a spawn or a message."""
