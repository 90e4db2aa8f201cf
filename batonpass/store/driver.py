"""Keeps payloads that are too large for history in the store, as the SDK's external storage."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from temporalio.api.common.v1 import Payload
from temporalio.converter import (
    StorageDriver,
    StorageDriverClaim,
    StorageDriverRetrieveContext,
    StorageDriverStoreContext,
)

from batonpass.sdk_private import ExternalStorageError
from batonpass.store.codec import is_encrypted
from batonpass.store.outages import Waiting, current_waiting, waiting_for_store
from batonpass.store.store import Store
from batonpass.types.base import MAX_PAYLOAD_BYTES
from batonpass.types.errors import BatonpassError
from batonpass.types.payloads import ENCRYPTION_ALLOWANCE

RETRY_SECONDS = 60


class BlobDriver(StorageDriver):
    def __init__(self, store: Store) -> None:
        self._store = store

    def name(self) -> str:
        return "batonpass"

    async def store(
        self, context: StorageDriverStoreContext, payloads: Sequence[Payload]
    ) -> list[StorageDriverClaim]:
        for payload in payloads:
            _refuse_oversized(payload)
        return [StorageDriverClaim({"key": await self._put(payload)}) for payload in payloads]

    async def retrieve(
        self, context: StorageDriverRetrieveContext, claims: Sequence[StorageDriverClaim]
    ) -> list[Payload]:
        return [await self._get(claim.claim_data["key"]) for claim in claims]

    async def _put(self, payload: Payload) -> str:
        data = payload.SerializeToString(deterministic=True)
        with _for_the_sdk():
            return await self._store.blobs.put(data, already_encrypted=is_encrypted(payload))

    async def _get(self, key: str) -> Payload:
        with _for_the_sdk():
            return Payload.FromString(await self._store.blobs.get(key))


def _refuse_oversized(payload: Payload) -> None:
    size = len(payload.data)
    if size > MAX_PAYLOAD_BYTES + (ENCRYPTION_ALLOWANCE if is_encrypted(payload) else 0):
        raise ExternalStorageError(
            f"A payload of {size:,} bytes is over the limit of {MAX_PAYLOAD_BYTES // 2**20} MiB. "
            "Keep the data elsewhere and pass its address."
        )


@contextmanager
def _for_the_sdk() -> Iterator[None]:
    """Wait out a short outage, unless the caller waits longer, and keep an error's message."""
    try:
        with waiting_for_store(current_waiting.get() or Waiting(RETRY_SECONDS)):
            yield
    except BatonpassError as error:
        # The SDK replaces the message of any other type with one that names no cause.
        raise ExternalStorageError(str(error)) from error
