"""The base of every type on the wire."""

import hashlib
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_json

from batonpass.types.redaction import redact

T = TypeVar("T")

MAX_NESTING = 64
MAX_PAYLOAD_BYTES = 64 * 2**20
OFFLOAD_BYTES = 128 * 2**10
"""A payload of this size goes to the store, and history holds a reference."""
BRIEF_FROM_BYTES = 256
"""A smaller value is repeated wherever it belongs, which keeps history easy to read."""


class Wire(BaseModel):
    """Travels as JSON without its defaults, which keeps history small and easy to read."""

    model_config = ConfigDict(
        use_attribute_docstrings=True,
        defer_build=True,
        validate_by_name=True,
        serialize_by_alias=True,
    )

    def encode(self) -> bytes:
        return self.__pydantic_serializer__.to_json(
            self, exclude_defaults=True, exclude_computed_fields=True
        )

    def brief(self) -> Self:
        """Without the large values that its reader already has, so that history holds them once."""
        return self


class Strict(Wire):
    """Written by people and other languages, so a misspelt field is an error."""

    model_config = ConfigDict(extra="forbid")


def stored_as(name: str) -> Any:
    """The name that a field has in histories and checkpoints, which can never change."""
    return Field(alias=name)


def tag(value: T) -> T:
    """A default that is always written out, as a union's tag must be."""
    # Pydantic cannot tell that a factory which reads other fields gives a default.
    return Field(default_factory=lambda _: value)


def _shallow(value: T) -> T:
    level: list[Any] = [value]
    for _ in range(MAX_NESTING):
        level = [
            inner
            for outer in level
            if isinstance(outer, dict | list)
            for inner in (outer.values() if isinstance(outer, dict) else outer)
        ]
        if not level:
            return value
    raise ValueError(f"nested more than {MAX_NESTING} levels deep")


# Bounded, so that a value which was accepted can still be written inside a checkpoint.
Json = Annotated[Any, AfterValidator(_shallow)]
JsonObject = Annotated[dict[str, Any], AfterValidator(_shallow)]


def digest(*parts: object, length: int = 32) -> str:
    return hashlib.sha256(to_json(parts)).hexdigest()[:length]


def shorten(text: str, limit: int) -> str:
    """At most `limit` bytes of UTF-8, ending in an ellipsis if anything was cut."""
    data = text[: limit + 1].encode(errors="replace")
    return data.decode() if len(data) <= limit else data[: limit - 3].decode(errors="ignore") + "…"


def explain(error: BaseException) -> str:
    """An exception as one bounded line, without credentials or a validation error's values."""
    if isinstance(error, ValidationError):
        causes = (
            ": ".join(filter(None, [".".join(map(str, each["loc"])), redact(each["msg"][:10_000])]))
            for each in error.errors()[:10]
        )
        return shorten("; ".join(causes), 2000)
    text = f"{type(error).__name__}: {redact(str(error)[:10_000])}"
    return shorten(text.removesuffix(": "), 2000)
