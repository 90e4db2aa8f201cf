"""Named, typed, versioned pieces of work that pass between agents by name."""

import base64
from collections.abc import Callable, Iterable
from typing import Any, Literal, Self

from pydantic import Field, PrivateAttr, field_serializer, model_validator
from pydantic_core import to_json, to_jsonable_python

from batonpass.types.base import Json, Strict
from batonpass.types.errors import Refused
from batonpass.types.files import Attachment, File

ArtifactType = Literal["text", "code", "json", "bytes"]

FILE = "batonpass.file"
"""A file's artifact travels as JSON with this one key, which 0.1.0 can read and pass on."""


class Artifact(Strict):
    """One version of a named value that belongs to a run, such as a document or an order."""

    name: str = Field(min_length=1, max_length=200)
    type: ArtifactType = "text"
    content: Json
    """A string for text and code, base64 for bytes, and any value for JSON."""
    version: int = 1
    """Counts from 1 for each name. Writing a name again adds a version."""
    made_by: str | None = None
    """The agent, or nothing if the run was started with it."""
    task_id: str | None = None

    _read_file: Callable[[Attachment], bytes] | None = PrivateAttr(default=None)

    @field_serializer("type")
    def _type_on_the_wire(self, type: ArtifactType) -> ArtifactType:
        return "json" if self.is_file else type

    @model_validator(mode="after")
    def _content_fits_type(self) -> Self:
        if self.file:
            self.type = "bytes"
            return self
        if self.type != "json" and not isinstance(self.content, str):
            raise ValueError(f'{self.type} content must be a string; or set "type": "json"')
        if self.type == "bytes":
            base64.b64decode(self.content, validate=True)
        return self

    @classmethod
    def of(cls, name: str, value: Any, type: ArtifactType | None = None) -> Self:
        """From a Python value, whose type says what kind of artifact it is."""
        if isinstance(value, File):
            return cls.of_file(Attachment.of(value.model_copy(update={"name": name})))
        if isinstance(value, bytes):
            return cls(name=name, type=type or "bytes", content=base64.b64encode(value).decode())
        type = type or ("text" if isinstance(value, str) else "json")
        # The value may be a model's, which must not be able to name a stored file.
        if _names_a_file(content := to_jsonable_python(value)):
            raise ValueError(f'the key "{FILE}" is reserved for files')
        return cls(name=name, type=type, content=content)

    @classmethod
    def of_file(cls, file: Attachment) -> Self:
        """The artifact that a message's file becomes."""
        return cls(name=file.name, content={FILE: file.model_dump(mode="json", exclude_none=True)})

    @property
    def is_file(self) -> bool:
        """Whether this is a file, such as an image or a PDF."""
        return _names_a_file(self.content)

    @property
    def file(self) -> Attachment | None:
        """If this is a file: its media type, its size, and where its bytes are."""
        return Attachment.model_validate(self.content[FILE]) if self.is_file else None

    def _reading_with(self, read_file: Callable[[Attachment], bytes]) -> Self:
        copy = self.model_copy()
        copy._read_file = read_file
        return copy

    @property
    def value(self) -> Any:
        """The content as a Python value: a string, bytes, or what the JSON holds."""
        if file := self.file:
            if file.data:
                return file.data
            if not self._read_file:
                raise Refused(f"{self.name} is in the store. Read it with `Client.read_file`.")
            return self._read_file(file)
        return base64.b64decode(self.content) if self.type == "bytes" else self.content

    @property
    def text(self) -> str:
        """As a model reads it."""
        return "(binary)" if self.type == "bytes" else as_text(self.content)

    @property
    def label(self) -> str:
        """The name, type, version and maker, in one line."""
        maker = f", by {self.made_by}" if self.made_by else ""
        kind = file.media_type if (file := self.file) else self.type
        return f"{self.name} ({kind}, version {self.version}{maker})"


def _names_a_file(content: Any) -> bool:
    return isinstance(content, dict) and content.keys() == {FILE}


def find(artifacts: Iterable[Artifact], name: str, version: int | None = None) -> Artifact | None:
    """That version of the artifact, or its latest."""
    matches = [a for a in artifacts if a.name == name and version in (None, a.version)]
    return matches[-1] if matches else None


def as_text(value: Any) -> str:
    if isinstance(value, str):
        # Python's strings can hold lone surrogates, which JSON in UTF-8 cannot.
        return value.encode(errors="replace").decode()
    return to_json(value, bytes_mode="base64", fallback=str).decode()
