"""Encryption keys: AES-256-GCM, with rotation."""

import base64
import hmac
import os
import string
from typing import Self

from batonpass.store.settings import setting
from batonpass.types.errors import ConfigError

VARIABLE = "BATONPASS_ENCRYPTION_KEYS"
ID_BYTES = 8
_NONCE_BYTES = 12
_AROUND_A_KEY = string.whitespace + "\"'"


class Keys:
    """Base64 keys of 32 bytes each. The first encrypts, and all decrypt.

    A ciphertext is the key's id, a nonce, then the encrypted data and its tag.
    """

    def __init__(self, first: str, *others: str) -> None:
        secrets = [_parse(key, number) for number, key in enumerate([first, *others], 1)]
        try:
            from cryptography.hazmat.primitives.ciphers.aead import AESGCM
        except ImportError:
            raise ConfigError(
                "Encryption needs the cryptography package: pip install 'batonpass[encryption]'."
            ) from None
        by_id = {_derive(secret, b"id")[:ID_BYTES]: secret for secret in secrets}
        self._ciphers = {id: AESGCM(_derive(secret, b"cipher")) for id, secret in by_id.items()}
        self._index_keys = {id: _derive(secret, b"index") for id, secret in by_id.items()}
        self._attribute_keys = [_derive(secret, b"attributes") for secret in by_id.values()]
        self._nonce_key = _derive(secrets[0], b"nonce")
        self.current_id = next(iter(by_id))

    @classmethod
    def from_env(cls) -> Self | None:
        """The keys in BATONPASS_ENCRYPTION_KEYS, or None if it is empty."""
        text = setting(VARIABLE)
        return cls(*text.split(",")) if text else None

    def encrypt(self, data: bytes, *, repeatable: bool = False) -> bytes:
        """With `repeatable`, equal data gives equal ciphertexts, which shows that it is equal."""
        if repeatable:
            nonce = hmac.digest(self._nonce_key, data, "sha256")[:_NONCE_BYTES]
        else:
            nonce = os.urandom(_NONCE_BYTES)
        return self.current_id + nonce + self._ciphers[self.current_id].encrypt(nonce, data, None)

    def decrypt(self, data: bytes) -> bytes:
        """The data that `encrypt` was given. Raises `ConfigError` if its key is not among these."""
        from cryptography.exceptions import InvalidTag

        id, body = data[:ID_BYTES], memoryview(data)[ID_BYTES:]
        if id not in self._ciphers:
            raise missing_key(id, self)
        try:
            return self._ciphers[id].decrypt(body[:_NONCE_BYTES], body[_NONCE_BYTES:], None)
        except (InvalidTag, ValueError):
            raise ConfigError(
                f"Data encrypted with key {id.hex()} was damaged or altered, so it cannot be read."
            ) from None

    def index_key(self, id: bytes) -> bytes:
        """The secret that hides search terms, for data encrypted with the key `id`."""
        if id not in self._index_keys:
            raise missing_key(id, self)
        return self._index_keys[id]

    def keyed(self, digest: str) -> list[str]:
        """A search attribute's digest under each key, so that no guess at it can be confirmed.

        The first is the one to write, and a search looks for all of them.
        """
        data = digest.encode()
        return [hmac.digest(key, data, "sha256")[:16].hex() for key in self._attribute_keys]

    def __repr__(self) -> str:
        return f"Keys({', '.join(id.hex() for id in self._ciphers)})"


def missing_key(id: bytes, keys: Keys | None) -> ConfigError:
    have = f"has only {keys!r}" if keys else "has no keys"
    return ConfigError(
        f"The data was encrypted with key {id.hex()}, and this process {have}. "
        f"Add that key to {VARIABLE}."
    )


def _parse(key: str, number: int) -> bytes:
    try:
        secret = base64.b64decode(key.strip().strip(_AROUND_A_KEY), altchars=b"-_", validate=True)
    except ValueError:
        secret = b""
    if len(secret) != 32:
        raise ConfigError(
            f"Key {number} of {VARIABLE} is not 32 bytes in base64. "
            "Make one with `openssl rand -base64 32`, and separate keys with commas."
        )
    return secret


def _derive(secret: bytes, purpose: bytes) -> bytes:
    return hmac.digest(secret, b"batonpass " + purpose, "sha256")
