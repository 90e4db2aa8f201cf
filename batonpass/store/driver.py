"""Keeps payloads that are too large for history in the store, as the SDK's external storage."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

from temporalio.api.common.v1 import Payload
from temporalio.converter import (
    StorageDriver,
    StorageDriverClaim,
    StorageDriverRetrieveContext,
    StorageDriverStoreContext,
)

from batonpass.sdk_private import ExternalStorageError
from batonpass.store.codec import is_encrypted
from batonpass.store.outages import StoreUnavailable
from batonpass.store.store import Store
from batonpass.types.base import MAX_PAYLOAD_BYTES
from batonpass.types.errors import BatonpassError

T = TypeVar("T")

RETRY_SECONDS = 60
_ENCRYPTION_ALLOWANCE = 1024

logger = logging.getLogger("batonpass.store")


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
        put = partial(self._store.blobs.put, data, already_encrypted=is_encrypted(payload))
        return await _patiently(put)

    async def _get(self, key: str) -> Payload:
        return Payload.FromString(await _patiently(partial(self._store.blobs.get, key)))


def _refuse_oversized(payload: Payload) -> None:
    size = len(payload.data)
    if size > MAX_PAYLOAD_BYTES + (_ENCRYPTION_ALLOWANCE if is_encrypted(payload) else 0):
        raise ExternalStorageError(
            f"A payload of {size:,} bytes is over the limit of {MAX_PAYLOAD_BYTES // 2**20} MiB. "
            "Keep the data elsewhere and pass its address."
        )


async def _patiently(operation: Callable[[], Awaitable[T]]) -> T:
    """Outlast a short outage: the SDK would fail the activity, though its tool has finished."""
    deadline = time.monotonic() + RETRY_SECONDS
    pause = 0.1
    while True:
        try:
            return await operation()
        except BatonpassError as error:
            if not isinstance(error, StoreUnavailable) or time.monotonic() + pause > deadline:
                # The SDK replaces the message of any other type with one that names no cause.
                raise ExternalStorageError(str(error)) from error
            logger.warning("Trying again in %.1f s. %s", pause, error)
        await asyncio.sleep(pause)
        pause = min(pause * 2, 5)
