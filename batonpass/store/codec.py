"""Encrypts what goes to Temporal: payloads, and the text of failures."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, Self

from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure
from temporalio.converter import (
    FailureConverter,
    PayloadCodec,
    PayloadConverter,
    SerializationContext,
    WithSerializationContext,
)

from batonpass.store.keys import ID_BYTES, Keys, missing_key
from batonpass.types.payloads import STORE_FROM, belongs_in_store

# Not the customary "binary/encrypted", which a user's own codec may be using.
_ENCODING = b"binary/batonpass-aes-gcm"
HIDDEN = "Encoded failure"


def is_encrypted(payload: Payload) -> bool:
    return payload.metadata.get("encoding") == _ENCODING


class EncryptionCodec(PayloadCodec, WithSerializationContext):
    """Encrypts after `inner` has encoded. With no keys, it only refuses what is encrypted."""

    def __init__(self, keys: Keys | None, inner: PayloadCodec | None = None) -> None:
        self.keys = keys
        self.inner = inner

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        if self.inner:
            store_from = payloads[0].metadata.get(STORE_FROM) if len(payloads) == 1 else None
            payloads = await self.inner.encode(payloads)
            if store_from:
                payloads[0].metadata[STORE_FROM] = store_from
        return [self._encrypt(payload) for payload in payloads]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        decrypted = [self._decrypt(payload) for payload in payloads]
        return await self.inner.decode(decrypted) if self.inner else decrypted

    def with_context(self, context: SerializationContext) -> Self:
        if isinstance(self.inner, WithSerializationContext):
            return type(self)(self.keys, self.inner.with_context(context))
        return self

    def _encrypt(self, payload: Payload) -> Payload:
        if not self.keys:
            return payload
        metadata = {"encoding": _ENCODING}
        if store_from := payload.metadata.get(STORE_FROM):
            metadata[STORE_FROM] = store_from  # It is read after the encryption.
        plain = payload.SerializeToString(deterministic=True)
        encrypted = Payload(metadata=metadata, data=self.keys.encrypt(plain))
        if store_from and belongs_in_store(encrypted):
            # A blob is named by its content, so a reply that is sent again must look the same.
            encrypted.data = self.keys.encrypt(plain, repeatable=True)
        return encrypted

    def _decrypt(self, payload: Payload) -> Payload:
        if not is_encrypted(payload):
            return payload
        if not self.keys:
            raise missing_key(payload.data[:ID_BYTES], None)
        return Payload.FromString(self.keys.decrypt(payload.data))


def hiding_failures(base: type[FailureConverter]) -> type[FailureConverter]:
    """`base`, but with messages and stack traces moved to where the codec encrypts them.

    The format is the SDK's, whose own switch for this is closed to users' failure converters.
    """

    class Hiding(base):  # type: ignore[valid-type, misc]
        def to_failure(
            self, exception: BaseException, payload_converter: PayloadConverter, failure: Failure
        ) -> None:
            super().to_failure(exception, payload_converter, failure)
            for each in _chain(failure):
                if each.message != HIDDEN or not each.HasField("encoded_attributes"):
                    text = {"message": each.message, "stack_trace": each.stack_trace}
                    each.encoded_attributes.CopyFrom(payload_converter.to_payload(text))
                    each.message, each.stack_trace = HIDDEN, ""

        def from_failure(self, failure: Failure, payload_converter: PayloadConverter) -> Any:
            failure = copy.deepcopy(failure)
            for each in _chain(failure):
                if each.message == HIDDEN and each.HasField("encoded_attributes"):
                    text = payload_converter.from_payload(each.encoded_attributes)
                    each.message, each.stack_trace = text["message"], text["stack_trace"]
            return super().from_failure(failure, payload_converter)

    return Hiding


def _chain(failure: Failure) -> Iterator[Failure]:
    yield failure
    while failure.HasField("cause"):
        failure = failure.cause
        yield failure
