"""Large values, named by their content."""

import hashlib
import time
from collections.abc import Set
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import sqlalchemy as sa

from batonpass.store.backend import insert
from batonpass.store.database import Database
from batonpass.store.envelope import OPAQUE, Envelope
from batonpass.store.records import Pruned
from batonpass.store.schema import blobs
from batonpass.types.errors import ConfigError

_PRUNE_BATCH = 50


@dataclass(frozen=True)
class Blobs:
    _database: Database
    _envelope: Envelope

    async def put(self, data: bytes, *, already_encrypted: bool = False) -> str:
        """Keep `data` and return its key, `sha256:HEX`. Putting it again makes it new again."""

        def work(db: sa.Connection) -> str:
            key = _key(data)
            stored = OPAQUE + data if already_encrypted else self._envelope.encode(data)
            row = insert(db, blobs).values(key=key, size=len(data), put_at=time.time(), data=stored)
            renewed = {"put_at": row.excluded.put_at, "data": row.excluded.data}
            db.execute(row.on_conflict_do_update(index_elements=["key"], set_=renewed))
            return key

        return await self._database.write(work)

    async def get(self, key: str) -> bytes:
        def work(db: sa.Connection) -> bytes:
            stored = db.scalar(sa.select(blobs.c.data).where(blobs.c.key == key))
            if stored is None:
                raise ConfigError(
                    f"The store ({self._database.name}) has no payload {key}. Unless it was "
                    "pruned, the workers and clients do not share a store: give them all the "
                    "same BATONPASS_STORE."
                )
            data = self._envelope.decode(stored)
            if _key(data) != key:
                raise ConfigError(f"The stored payload {key} is damaged. Restore it from a backup.")
            return data

        return await self._database.read(work)

    async def has(self, key: str) -> bool:
        named = sa.select(blobs.c.key).where(blobs.c.key == key)
        return await self._database.read(lambda db: db.scalar(named) is not None)

    async def prune(self, keep: Set[str], older_than: timedelta, dry_run: bool = False) -> Pruned:
        """Delete the blobs that are not in `keep` and were last put more than `older_than` ago."""
        old = blobs.c.put_at < time.time() - older_than.total_seconds()

        def survey(db: sa.Connection) -> tuple[dict[str, int], int, int]:
            unwanted, count, total = {}, 0, 0
            listing = sa.select(blobs.c.key, blobs.c.size, old).execution_options(yield_per=10_000)
            for key, size, is_old in db.execute(listing):
                count, total = count + 1, total + size
                if is_old and key not in keep:
                    unwanted[key] = size
            return unwanted, count, total

        def delete(keys: list[str], db: sa.Connection) -> list[int]:
            # The age is tested again, for a blob that was put since the survey.
            doomed = blobs.delete().where(blobs.c.key.in_(keys), old)
            return list(db.scalars(doomed.returning(blobs.c.size)))

        unwanted, count, total = await self._database.read(survey)
        keys = [] if dry_run else list(unwanted)
        sizes = list(unwanted.values()) if dry_run else []
        # In short transactions, since on SQLite each one holds up every worker.
        for at in range(0, len(keys), _PRUNE_BATCH):
            sizes += await self._database.write(partial(delete, keys[at : at + _PRUNE_BATCH]))
        return Pruned(len(sizes), sum(sizes), count - len(sizes), total - sum(sizes))


def _key(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()
