"""Drafts: the text of replies that models are still writing, on its way to viewers.

A draft is the rows of one turn, in the order of their positions. A position holds the attempt in
its high bits, so all of a later attempt's rows come after all of an earlier one's, even if the
earlier one's worker was frozen and writes last.
"""

import json
import time
from collections.abc import Collection, Mapping, Sequence

import sqlalchemy as sa

from batonpass.store.backend import insert, is_sqlite
from batonpass.store.database import Database
from batonpass.store.envelope import Envelope
from batonpass.store.records import Piece
from batonpass.store.schema import drafts

ABANDONED_SECONDS = 600
"""A draft that has not grown for this long is taken to be a dead worker's."""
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
            if pieces:
                # With RETURNING, SQLAlchemy sends all the rows in one statement.
                db.execute(
                    insert(db, drafts).on_conflict_do_nothing().returning(drafts.c.position),
                    [self._row(piece) for piece in pieces],
                )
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
            row = self._row(Piece(turn, _STOP, False, ""))
            db.execute(insert(db, drafts).on_conflict_do_nothing(), row)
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

    def _row(self, piece: Piece) -> dict[str, object]:
        text = self._envelope.encode_text(piece.text)
        return piece._asdict() | {"text": text, "written_at": time.time()}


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
