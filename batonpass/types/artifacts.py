"""Named, typed, versioned pieces of work that pass between agents by name."""

import base64
from collections.abc import Iterable
from typing import Any, Literal, Self

from pydantic import Field, model_validator
from pydantic_core import to_json, to_jsonable_python

from batonpass.types.base import Json, Strict

ArtifactType = Literal["text", "code", "json", "bytes"]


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

    @model_validator(mode="after")
    def _content_fits_type(self) -> Self:
        if self.type != "json" and not isinstance(self.content, str):
            raise ValueError(f'{self.type} content must be a string; or set "type": "json"')
        if self.type == "bytes":
            base64.b64decode(self.content, validate=True)
        return self

    @classmethod
    def of(cls, name: str, value: Any, type: ArtifactType | None = None) -> Self:
        """From a Python value, whose type says what kind of artifact it is."""
        if isinstance(value, bytes):
            return cls(name=name, type=type or "bytes", content=base64.b64encode(value).decode())
        type = type or ("text" if isinstance(value, str) else "json")
        return cls(name=name, type=type, content=to_jsonable_python(value))

    @property
    def value(self) -> Any:
        """The content as a Python value: a string, bytes, or what the JSON holds."""
        return base64.b64decode(self.content) if self.type == "bytes" else self.content

    @property
    def text(self) -> str:
        """As a model reads it."""
        return "(binary)" if self.type == "bytes" else as_text(self.content)

    @property
    def label(self) -> str:
        """The name, type, version and maker, in one line."""
        maker = f", by {self.made_by}" if self.made_by else ""
        return f"{self.name} ({self.type}, version {self.version}{maker})"


def find(artifacts: Iterable[Artifact], name: str, version: int | None = None) -> Artifact | None:
    """That version of the artifact, or its latest."""
    matches = [a for a in artifacts if a.name == name and version in (None, a.version)]
    return matches[-1] if matches else None


def as_text(value: Any) -> str:
    if isinstance(value, str):
        # Python's strings can hold lone surrogates, which JSON in UTF-8 cannot.
        return value.encode(errors="replace").decode()
    return to_json(value, bytes_mode="base64", fallback=str).decode()
