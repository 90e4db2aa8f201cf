"""Conversations: append-only lists of entries, each held by one run at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from batonpass.store import schema
from batonpass.store.backend import insert
from batonpass.store.database import Database
from batonpass.store.envelope import Envelope, row_key
from batonpass.store.records import Claim
from batonpass.types.errors import Refused

MAX_ID = 1_000

_heads = schema.conversations
_entries = schema.entries


@dataclass(frozen=True)
class Conversations:
    """The stored conversations, as `store.conversations`."""

    _database: Database
    _envelope: Envelope

    async def claim(self, conversation: str, holder: str, *, replacing: str | None = None) -> Claim:
        """Take the conversation if it is free or held by `replacing`; say who holds it now."""
        return await self._claim(_id(conversation), holder, replacing)

    async def holder(self, conversation: str) -> str | None:
        """Who holds the conversation now, if anyone does."""
        return await self._holder(_id(conversation))

    async def note(self, conversation: str) -> str | None:
        """The text that callers keep beside the conversation, until that is deleted."""
        return await self._holder(_note_id(conversation))

    async def replace_note(self, conversation: str, old: str | None, new: str) -> str:
        """Write the note, unless it is no longer `old`. Returns what it is now."""
        return (await self._claim(_note_id(conversation), new, old)).holder

    async def append(
        self, conversation: str, writer: str, start: int, entries: Sequence[bytes], agent: str
    ) -> None:
        """Add those of `writer`'s entries, numbered from `start`, that it has not added before."""
        id = _id(conversation)
        origin = {"conversation": id, "writer": row_key(writer)}
        numbers = sa.select(_entries.c.number).filter_by(**origin).where(_entries.c.number >= start)

        def work(db: sa.Connection) -> None:
            length, _, _ = self._lock(db, id)
            added = set(db.scalars(numbers))
            new = [pair for pair in enumerate(entries, start) if pair[0] not in added]
            if entries and not new:
                return  # A late repeat must not bring back an agent that has since handed over.
            rows = [
                {**origin, "position": at, "number": number, "data": self._envelope.encode(data)}
                for at, (number, data) in enumerate(new, length)
            ]
            if rows:
                db.execute(_entries.insert(), rows)
            db.execute(
                _update(id).values(
                    length=length + len(rows), agent=self._envelope.encode_text(agent)
                )
            )

        await self._database.write(work)

    async def read(self, conversation: str, count: int) -> list[bytes]:
        """The first `count` entries, or all of them if there are fewer."""
        first = (
            sa.select(_entries.c.data)
            .where(_entries.c.conversation == _id(conversation), _entries.c.position < count)
            .order_by(_entries.c.position)
        )
        return await self._database.read(
            lambda db: [self._envelope.decode(data) for data in db.scalars(first)]
        )

    async def gather(self, find: Callable[[bytes], set[str]]) -> set[str]:
        """All that `find` finds in the entries of every conversation."""
        every = sa.select(_entries.c.data).execution_options(yield_per=100)

        def work(db: sa.Connection) -> set[str]:
            return {
                each for data in db.scalars(every) for each in find(self._envelope.decode(data))
            }

        return await self._database.read(work)

    async def release(self, conversation: str, holder: str) -> None:
        """Free the conversation, if `holder` still holds it."""
        id = _id(conversation)

        def work(db: sa.Connection) -> None:
            held_by = db.scalar(sa.select(_heads.c.holder).filter_by(id=id).with_for_update())
            if held_by and self._envelope.decode_text(held_by) == holder:
                db.execute(_update(id).values(holder=None))

        await self._database.write(work)

    async def delete(self, conversation: str) -> bool:
        """Delete the conversation with this id, and say whether there was one.

        No run may be using it. Write a `%` of a run's `conversation_id` as `%25`, and a `/` as
        `%2F`, since a plain slash names a subagent's conversation.
        """
        id = _id(conversation)

        def work(db: sa.Connection) -> bool:
            # The conversation's own row goes first, since its lock waits for any append under way.
            heads = db.execute(_heads.delete().where(_heads.c.id.in_([id, _note_id(conversation)])))
            db.execute(_entries.delete().filter_by(conversation=id))
            return heads.rowcount > 0

        return await self._database.write(work)

    async def _claim(self, id: str, holder: str, replacing: str | None) -> Claim:
        def work(db: sa.Connection) -> Claim:
            length, held_by, agent = self._lock(db, id)
            if held_by is not None and held_by != replacing:
                return Claim(held_by, agent, length)
            db.execute(_update(id).values(holder=self._envelope.encode_text(holder)))
            return Claim(holder, agent, length)

        return await self._database.write(work)

    async def _holder(self, id: str) -> str | None:
        held_by = sa.select(_heads.c.holder).filter_by(id=id)
        found = await self._database.read(lambda db: db.scalar(held_by))
        return self._envelope.decode_text(found) if found else None

    def _lock(self, db: sa.Connection, id: str) -> tuple[int, str | None, str | None]:
        """The length, holder and agent, which no one else can change during this transaction."""
        # An upsert that changes nothing creates the row or locks it, in one step.
        length, holder, agent = db.execute(
            insert(db, _heads)
            .values(id=id, length=0)
            .on_conflict_do_update(index_elements=["id"], set_={"length": _heads.c.length})
            .returning(_heads.c.length, _heads.c.holder, _heads.c.agent)
        ).one()
        text = self._envelope.decode_text
        return length, text(holder) if holder else None, text(agent) if agent else None


def _update(id: str) -> sa.Update:
    return _heads.update().filter_by(id=id)


def _note_id(conversation: str) -> str:
    """A note is kept in the `holder` column of an extra row, whose id no conversation has."""
    return row_key(conversation, "note")


def _id(conversation: str) -> str:
    if len(conversation) > MAX_ID:
        raise Refused(
            f"A conversation's id may have {MAX_ID:,} characters, and this one has "
            f"{len(conversation):,}. Use a shorter one."
        )
    return row_key(conversation)
