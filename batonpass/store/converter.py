"""The data converter. Outbound, the SDK converts a value, applies the codec, then offloads."""

from dataclasses import replace

from temporalio.converter import DataConverter, ExternalStorage

from batonpass.store.codec import EncryptionCodec, hiding_failures
from batonpass.store.deferred import deferring
from batonpass.store.driver import BlobDriver
from batonpass.store.store import Store
from batonpass.types.payloads import MEMO_BYTES, belongs_in_store


def data_converter(store: Store, base: DataConverter = DataConverter.default) -> DataConverter:
    """`base`, with large payloads sent to `store` and everything encrypted with its keys.

    What `base` already has stays: its payload converter, its codec and its external storage.
    """
    base = deferring(base)
    if base.external_storage is None:
        driver = BlobDriver(store)
        storage = ExternalStorage(
            [driver],
            driver_selector=lambda _, payload: driver if belongs_in_store(payload) else None,
            payload_size_threshold=MEMO_BYTES,
        )
        base = replace(base, external_storage=storage)
    inner = base.payload_codec
    if isinstance(inner, EncryptionCodec):
        if inner.keys or not store.keys:
            return base
        inner = inner.inner
    if store.keys:
        base = replace(base, failure_converter_class=hiding_failures(base.failure_converter_class))
    # Also without keys: an encrypted answer must stop the run, not be dropped as unreadable.
    return replace(base, payload_codec=EncryptionCodec(store.keys, inner))
