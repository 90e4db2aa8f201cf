"""Finds out whether the store can be written, by writing to it."""

import os

import sqlalchemy as sa

from batonpass.store.backend import insert, short_lock_waits
from batonpass.store.database import Database
from batonpass.store.envelope import OPAQUE
from batonpass.store.schema import blobs

KEY = "probe"
SIZE = 256 * 2**10
"""A full disk still takes a small write, and fails a large one only when that is committed."""


async def probe(database: Database) -> None:
    """Store a blob and delete it. One that a crash leaves behind goes with the next prune."""
    data = OPAQUE + os.urandom(SIZE)  # PostgreSQL would compress anything else.

    def put(db: sa.Connection) -> None:
        row = insert(db, blobs).values(key=KEY, size=SIZE, put_at=0, data=data)
        _briefly(
            db, row.on_conflict_do_update(index_elements=["key"], set_={"data": row.excluded.data})
        )

    # Not `write`, which on SQLite waits for the lock before that wait can be shortened.
    await database.read(put)
    await database.read(lambda db: _briefly(db, blobs.delete().where(blobs.c.key == KEY)))


def _briefly(db: sa.Connection, statement: sa.Executable) -> None:
    """It gives up on a lock soon, since a process cannot exit while it waits."""
    with short_lock_waits(db):
        db.execute(statement)
