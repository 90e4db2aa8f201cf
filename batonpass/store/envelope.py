"""How values are written in the database. The first byte says whether the rest is encrypted."""

import hashlib
import json

from batonpass.store.keys import ID_BYTES, Keys, missing_key

PLAIN = b"\x00"
ENCRYPTED = b"\x01"
OPAQUE = b"\x02"
"""Marks a value that its caller had already encrypted. It is stored and returned unchanged."""


class Envelope:
    def __init__(self, keys: Keys | None) -> None:
        self.keys = keys
        self.key_id = keys.current_id if keys else b""
        """The id of the key that encrypts new values. It is empty if there is no key."""

    def encode(self, data: bytes) -> bytes:
        return ENCRYPTED + self.keys.encrypt(data) if self.keys else PLAIN + data

    def decode(self, stored: bytes) -> bytes:
        data = stored[1:]
        if not stored.startswith(ENCRYPTED):
            return data
        if not self.keys:
            raise missing_key(data[:ID_BYTES], None)
        return self.keys.decrypt(data)

    def encode_text(self, text: str) -> bytes:
        return self.encode(text.encode(errors="surrogatepass"))

    def decode_text(self, stored: bytes) -> str:
        return self.decode(stored).decode(errors="surrogatepass")

    def index_key(self, key_id: bytes) -> bytes:
        if not key_id:
            return b""
        if not self.keys:
            raise missing_key(key_id, None)
        return self.keys.index_key(key_id)


def row_key(*names: str | None) -> str:
    """A digest of the names, to use as a row's id. It does not depend on the encryption keys."""
    return hashlib.sha256(json.dumps(names).encode()).hexdigest()


def draft_key(execution: str, activity_id: str) -> str:
    """Names the draft of one turn, by Temporal's run id and the id of the turn's activity."""
    return row_key(execution, activity_id)[:32]
