"""Moves the store's rows to the first key, so that older keys can be retired."""

from functools import partial
from typing import Any

import sqlalchemy as sa

from batonpass.store import audit, memory, schema, search
from batonpass.store.database import Database
from batonpass.store.envelope import ENCRYPTED, OPAQUE, Envelope
from batonpass.store.keys import VARIABLE
from batonpass.types.errors import ConfigError

_ENCRYPTED_COLUMNS = {
    schema.blobs: ["data"],
    schema.conversations: ["holder", "agent"],
    schema.entries: ["data"],
    schema.memories: ["text"],
    schema.audit: ["data"],
}


async def reencrypt(database: Database, envelope: Envelope) -> int:
    """Each row has its own transaction, so this can run beside workers and be interrupted."""
    if not envelope.keys:
        raise ConfigError(f"There is no key to encrypt the store with. Set {VARIABLE}.")
    count = 0
    for table in _ENCRYPTED_COLUMNS:
        for key in await database.read(partial(_stale_rows, envelope, table)):
            count += await database.write(partial(_rewrite, envelope, table, key))
    await database.write(search.compact)
    return count


def _stale_rows(envelope: Envelope, table: sa.Table, db: sa.Connection) -> list[dict[str, Any]]:
    current = ENCRYPTED + envelope.key_id
    stale = [
        ~_starts_with(table.c[name], current) & ~_starts_with(table.c[name], OPAQUE)
        for name in _ENCRYPTED_COLUMNS[table]
    ]
    return [
        row._asdict() for row in db.execute(sa.select(*table.primary_key).where(sa.or_(*stale)))
    ]


def _starts_with(column: sa.ColumnElement[bytes], prefix: bytes) -> sa.ColumnElement[bool]:
    return sa.func.substr(column, 1, len(prefix), type_=sa.LargeBinary) == prefix


def _rewrite(envelope: Envelope, table: sa.Table, key: dict[str, Any], db: sa.Connection) -> bool:
    row = db.execute(table.select().filter_by(**key).with_for_update()).mappings().first()
    if row is None:
        return False
    values = {
        name: envelope.encode(envelope.decode(row[name]))
        for name in _ENCRYPTED_COLUMNS[table]
        if row[name]
    }
    if table is schema.memories:
        values["key_id"] = envelope.key_id
        search.remove(db, row["serial"])
        memory.index(
            db, envelope, row["namespace"], row["serial"], envelope.decode_text(row["text"])
        )
    if table is schema.audit:
        values["key_id"] = envelope.key_id
        db.execute(schema.audit_tags.delete().filter_by(serial=row["serial"]))
        audit.index(db, envelope, row["serial"], audit.read(envelope, row["data"]))
    if values:
        db.execute(table.update().filter_by(**key).values(values))
    return bool(values)
