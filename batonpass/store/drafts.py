"""Drafts: the text of replies that models are still writing, on its way to viewers.

A draft is the rows of one turn, in the order of their positions. A position holds the attempt in
its high bits, so all of a later attempt's rows come after all of an earlier one's, even if the
earlier one's worker was frozen and writes last.
"""

import json
import time
from collections.abc import Collection, Mapping, Sequence
from itertools import chain

import sqlalchemy as sa

from batonpass.store.backend import is_sqlite
from batonpass.store.database import Database
from batonpass.store.envelope import Envelope
from batonpass.store.records import Piece
from batonpass.store.schema import drafts

ABANDONED_SECONDS = 600
"""A draft that has not grown for this long is taken to be a dead worker's."""
_ROWS_AT_ONCE = 1000
"""Well within the number of parameters that SQLite takes in one statement."""
_STOP = -1
"""The position of a row that asks the turn's worker to stop. Viewers read only later ones."""


class Drafts:
    def __init__(self, database: Database, envelope: Envelope) -> None:
        self._database, self._envelope = database, envelope

    async def write(self, pieces: Sequence[Piece], finished: Mapping[str, int]) -> None:
        """Add the pieces, and delete each finished turn's rows up to the position named for it."""
        done = drafts.delete().where(
            drafts.c.turn == sa.bindparam("key"), drafts.c.position <= sa.bindparam("last")
        )

        def work(db: sa.Connection) -> None:
            for start in range(0, len(pieces), _ROWS_AT_ONCE):
                self._insert(db, pieces[start : start + _ROWS_AT_ONCE])
            if finished:
                db.execute(done, [{"key": key, "last": last} for key, last in finished.items()])

        await self._database.write(work)

    async def read(self, after: Mapping[str, int]) -> list[Piece]:
        """For each of these turns, the pieces after the position named for it, in order."""

        def work(db: sa.Connection) -> list[Piece]:
            # As one JSON object, so that the statement is the same for any number of turns.
            rows = db.execute(
                _NEW_IN_SQLITE if is_sqlite(db) else _NEW_IN_POSTGRES, {"after": json.dumps(after)}
            )
            return sorted(
                Piece(turn, position, bool(starts_over), self._envelope.decode_text(text))
                for turn, position, starts_over, text in rows
            )

        return await self._database.read(work)

    async def ask_to_stop(self, turn: str) -> bool:
        """Leave word for the worker that has this turn. Returns whether it has written any."""
        exists = sa.select(sa.exists().where(drafts.c.turn == turn, drafts.c.position != _STOP))

        def work(db: sa.Connection) -> bool:
            self._insert(db, [Piece(turn, _STOP, False, "")])
            return bool(db.scalar(exists))

        return await self._database.write(work)

    async def asked_to_stop(self, turns: Collection[str]) -> set[str]:
        asked = sa.select(drafts.c.turn).where(drafts.c.turn.in_(turns), drafts.c.position == _STOP)
        return await self._database.read(lambda db: set(db.scalars(asked)))

    async def delete_abandoned(self) -> None:
        idle = (
            sa.select(drafts.c.turn)
            .group_by(drafts.c.turn)
            .having(sa.func.max(drafts.c.written_at) < time.time() - ABANDONED_SECONDS)
        )
        await self._database.write(
            lambda db: db.execute(drafts.delete().where(drafts.c.turn.in_(idle)))
        )

    def _insert(self, db: sa.Connection, pieces: Sequence[Piece]) -> None:
        """As one plain statement. SQLAlchemy's bulk insert costs a busy worker too much CPU."""
        now, encode = time.time(), self._envelope.encode_text
        rows = [(p.turn, p.position, p.starts_over, now, encode(p.text)) for p in pieces]
        if is_sqlite(db):
            source = "VALUES " + ", ".join(["(?, ?, ?, ?, ?)"] * len(rows))
            values = tuple(chain.from_iterable(rows))
        else:
            arrays = "%b::text[], %b::bigint[], %b::boolean[], %b::float8[], %b::bytea[]"
            source = f"SELECT * FROM unnest({arrays})"
            values = tuple(map(list, zip(*rows, strict=True)))
        db.exec_driver_sql(
            "INSERT INTO batonpass_drafts (turn, position, starts_over, written_at, text) "
            f"{source} ON CONFLICT DO NOTHING",
            [values],
        )


# Each makes the database look up the turns one by one in the primary key. It could otherwise choose
# to read the whole table, which is empty whenever its statistics are gathered in a quiet moment.
_NEW_IN_SQLITE = sa.text(
    "SELECT turn, position, starts_over, text FROM json_each(:after) AS seen "
    "CROSS JOIN batonpass_drafts WHERE turn = seen.key AND position > seen.value"
)
_NEW_IN_POSTGRES = sa.text(
    "SELECT piece.* FROM json_each_text(CAST(:after AS json)) AS seen, LATERAL ("
    "SELECT turn, position, starts_over, text FROM batonpass_drafts "
    "WHERE turn = seen.key AND position > CAST(seen.value AS bigint) ORDER BY position) AS piece"
)
