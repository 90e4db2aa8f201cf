"""Our types as Temporal payloads: plain JSON, whichever converter a worker was given."""

from typing import TypeVar

from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from batonpass.types.base import Wire

W = TypeVar("W", bound=Wire)


def pack(value: Wire, *, whole: bool = False) -> RawValue:
    """`whole` writes the defaults too, for readers in other languages."""
    data = value.__pydantic_serializer__.to_json(value) if whole else value.encode()
    return RawValue(Payload(metadata={"encoding": b"json/plain"}, data=data))


def unpack(raw: RawValue, kind: type[W]) -> W:
    return kind.model_validate_json(raw.payload.data)
