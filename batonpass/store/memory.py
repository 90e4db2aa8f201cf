"""Long-term memory, in a namespace for each agent and user."""

import hmac
import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa

from batonpass.store import search
from batonpass.store.backend import insert
from batonpass.store.database import Database
from batonpass.store.envelope import Envelope, row_key
from batonpass.store.records import Memory
from batonpass.store.schema import memories
from batonpass.store.terms import query_terms, terms
from batonpass.types.errors import Refused

MAX_TEXT = 10_000
MAX_QUERY = 1_000
MAX_RECALLED = 1_000


@dataclass(frozen=True)
class Memories:
    """Long-term memory, as `store.memory`. For runs that name no user, `user` is `None`."""

    _database: Database
    _envelope: Envelope

    async def remember(self, agent: str, user: str | None, text: str, key: str) -> str:
        """Keep `text` and return its id. Calls with one `key` add one memory."""
        _refuse_over("A memory", text, MAX_TEXT)
        namespace = row_key(agent, user)
        id = row_key(namespace, key)[:12]

        def work(db: sa.Connection) -> None:
            row = insert(db, memories).values(
                namespace=namespace,
                id=id,
                created_at=time.time(),
                key_id=self._envelope.key_id,
                text=self._envelope.encode_text(text),
            )
            serial = db.scalar(row.on_conflict_do_nothing().returning(memories.c.serial))
            if serial is not None:
                index(db, self._envelope, namespace, serial, text)

        await self._database.write(work)
        return id

    async def recall(
        self, agent: str, user: str | None, query: str, limit: int = 10
    ) -> list[Memory]:
        """The memories that share a word with `query`, best first. A blank one gets the newest."""
        _refuse_over("A query", query, MAX_QUERY)
        limit = max(0, min(limit, MAX_RECALLED))
        namespace = row_key(agent, user)
        own = memories.select().where(memories.c.namespace == namespace)

        def work(db: sa.Connection) -> list[Memory]:
            if query.strip():
                best = self._rank(db, namespace, query_terms(query))[:limit]
                found = db.execute(own.where(memories.c.serial.in_(best)))
                rows = sorted(found, key=lambda row: best.index(row.serial))
            else:
                rows = list(db.execute(own.order_by(memories.c.serial.desc()).limit(limit)))
            return [
                Memory(
                    id, self._envelope.decode_text(text), datetime.fromtimestamp(created_at, UTC)
                )
                for _, _, id, created_at, _, text in rows
            ]

        return await self._database.read(work)

    async def forget(self, agent: str, user: str | None, id: str) -> bool:
        """Delete a memory, and say whether this agent had it for this user."""
        if not id.isalnum():
            return False
        delete = memories.delete().filter_by(namespace=row_key(agent, user), id=id)

        def work(db: sa.Connection) -> bool:
            serial = db.scalar(delete.returning(memories.c.serial))
            if serial is not None:
                search.remove(db, serial)
            return serial is not None

        return await self._database.write(work)

    def _rank(self, db: sa.Connection, namespace: str, wanted: set[str]) -> list[int]:
        # Memories stay indexed under the key that they were written with.
        counts = db.execute(
            sa.select(memories.c.key_id, sa.func.count())
            .where(memories.c.namespace == namespace)
            .group_by(memories.c.key_id)
        ).all()
        secrets = [self._envelope.index_key(key_id) for key_id, _ in counts]
        term_of = {_token(secret, namespace, term): term for secret in secrets for term in wanted}
        matches = defaultdict(list)
        for token, serial in search.find(db, term_of):
            matches[term_of[token]].append(serial)
        return _best_first(matches.values(), total=sum(count for _, count in counts))


def index(db: sa.Connection, envelope: Envelope, namespace: str, serial: int, text: str) -> None:
    secret = envelope.index_key(envelope.key_id)
    search.add(db, serial, (_token(secret, namespace, term) for term in terms(text)))


def _token(secret: bytes, namespace: str, term: str) -> str:
    """A word's token differs in each namespace, so a search reads only its own namespace."""
    return hmac.digest(secret, (namespace + term).encode(), "sha256")[:8].hex()


def _best_first(matches: Iterable[Collection[int]], total: int) -> list[int]:
    """Each matching word counts, a rare one most; of equals the newest leads.

    The databases' own rankings differ, and PostgreSQL's takes no account of rarity.
    """
    scores: dict[int, float] = defaultdict(float)
    for serials in sorted(matches, key=len):
        for serial in serials:
            scores[serial] += math.log(1 + total / len(serials))
    return sorted(scores, key=lambda serial: (scores[serial], serial), reverse=True)


def _refuse_over(what: str, text: str, limit: int) -> None:
    if len(text) > limit:
        raise Refused(
            f"{what} may have {limit:,} characters, and this one has {len(text):,}. Shorten it."
        )
