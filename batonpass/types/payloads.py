"""Our types as Temporal payloads: plain JSON, whichever converter a worker has."""

from typing import TypeVar

from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from batonpass.types.base import OFFLOAD_BYTES, Wire

W = TypeVar("W", bound=Wire)


STORE_FROM = "batonpass-store-from"
"""The metadata key of a payload that goes to the store at another size than `OFFLOAD_BYTES`."""
MEMO_BYTES = 32 * 2**10
"""MySQL keeps 64 KiB of a run's memo, and we take no more than half."""
INLINE_BYTES = 1536 * 2**10
"""The most that we send without the store. Temporal refuses a payload of over 2 MiB."""
ENCRYPTION_ALLOWANCE = 1024
"""Encryption adds fewer bytes than this to a payload."""


def pack(value: Wire, *, whole: bool = False, store_from: int | None = None) -> RawValue:
    """`whole` writes the defaults too, for readers in other languages.

    `store_from` is the size in bytes, `MEMO_BYTES` or more, from which this payload goes to the
    store. Such a payload is stored only once, however often it is sent.
    """
    data = value.__pydantic_serializer__.to_json(value) if whole else value.encode()
    payload = Payload(metadata={"encoding": b"json/plain"}, data=data)
    # Only where the size makes it matter: with any metadata but the encoding, Temporal's own
    # command line prints a payload in base64 and not as JSON.
    if store_from and len(data) + ENCRYPTION_ALLOWANCE >= min(store_from, OFFLOAD_BYTES):
        payload.metadata[STORE_FROM] = b"%d" % store_from
    return RawValue(payload)


def pack_brief(value: Wire, full: RawValue) -> RawValue:
    """The brief form of a value that is packed in `full`, unless that goes to the store anyway."""
    if belongs_in_store(full.payload) or (brief := value.brief()) is value:
        return full
    return pack(brief)


def pack_reply(value: Wire, *, whole: bool = False) -> RawValue:
    """A query's reply. It enters no history, so it needs the store only if it is very large."""
    return pack(value, whole=whole, store_from=INLINE_BYTES)


def pack_memo(value: Wire) -> RawValue:
    """A value for the memo, which has less room than history."""
    return pack(value, store_from=MEMO_BYTES)


def belongs_in_store(payload: Payload) -> bool:
    return payload.ByteSize() >= int(payload.metadata.get(STORE_FROM, OFFLOAD_BYTES))


def unpack(raw: RawValue, kind: type[W]) -> W:
    return kind.model_validate_json(raw.payload.data)
