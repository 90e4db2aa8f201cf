"""Lets our activities retrieve their input and store their result themselves.

The SDK does both outside the activity's function, where nothing can heartbeat. An outage of the
store would then look like a lost worker, and a tool that has finished would be "unknown".
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache
from typing import Any

from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.converter import DataConverter


@dataclass(frozen=True, repr=False)
class EncodedResult:
    """An activity's result that is already encrypted and stored, and is sent as it is."""

    payload: Payload


@dataclass(frozen=True, repr=False)
class DeferredInput:
    """An activity with a parameter of this type gets its input before that is retrieved."""

    _converter: DataConverter
    _payload: Payload
    _decoded: RawValue | None

    async def retrieve(self) -> RawValue:
        return self._decoded or await _decode(self._converter, self._payload)

    async def encode(self, result: RawValue) -> EncodedResult:
        """Encode the result of the same activity, as the SDK would."""
        return EncodedResult((await self._converter.encode([result]))[0])


class _Deferring(DataConverter):
    async def decode(
        self, payloads: Sequence[Payload], type_hints: list[type] | None = None
    ) -> list[Any]:
        if type_hints != [DeferredInput]:
            return await super().decode(payloads, type_hints)
        [payload] = payloads
        # What needs no store is decoded now, so that the SDK retries it if a key is missing.
        decoded = None if payload.external_payloads else await _decode(self, payload)
        return [DeferredInput(self, payload, decoded)]

    async def encode(self, values: Sequence[Any]) -> list[Payload]:
        if len(values) == 1 and isinstance(values[0], EncodedResult):
            return [values[0].payload]
        return await super().encode(values)


def deferring(base: DataConverter) -> DataConverter:
    """`base`, with all of its parts and methods, but knowing the two types above."""
    if isinstance(base, _Deferring):
        return base
    parts = {field.name: getattr(base, field.name) for field in fields(base) if field.init}
    return _subclass(type(base))(**parts)


@cache
def _subclass(base: type) -> type[DataConverter]:
    return type(base.__name__, (_Deferring, base), {})


async def _decode(converter: DataConverter, payload: Payload) -> RawValue:
    decoded: list[RawValue] = await converter.decode([payload], [RawValue])
    return decoded[0]
