"""The audit trail. Rows are only ever added.

An entry is encrypted whole. It is found through its tags, which are keyed hashes of its run,
label, tool and people.
"""

import hmac
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from batonpass.store.backend import insert
from batonpass.store.database import Database
from batonpass.store.envelope import Envelope, row_key
from batonpass.store.schema import audit, audit_tags
from batonpass.types.audit import AuditEntry
from batonpass.types.errors import Refused
from batonpass.types.listing import Page

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class AuditTrail:
    _database: Database
    _envelope: Envelope

    async def add(self, entries: Sequence[AuditEntry]) -> None:
        """Add those whose ids are not there yet."""

        def work(db: sa.Connection) -> None:
            for entry in entries:
                row = insert(db, audit).values(
                    id=entry.id,
                    at=_microseconds(entry.at),
                    key_id=self._envelope.key_id,
                    data=self._envelope.encode(entry.encode()),
                )
                serial = db.scalar(row.on_conflict_do_nothing().returning(audit.c.serial))
                if serial is not None:
                    index(db, self._envelope, serial, entry)

        await self._database.write(work)

    async def find(
        self,
        tags: Mapping[str, Sequence[str]],
        since: datetime | None,
        until: datetime | None,
        oldest_first: bool,
        limit: int,
        page: str | None,
    ) -> Page[AuditEntry]:
        """One page of the entries that have one value of each tag, by time and then as written."""
        order = [audit.c.at, audit.c.serial]
        query = audit.select().order_by(*(each if oldest_first else each.desc() for each in order))
        if since:
            query = query.where(audit.c.at >= _microseconds(since))
        if until:
            query = query.where(audit.c.at < _microseconds(until))
        if page:
            place, last = sa.tuple_(*order), _place_in(page)
            query = query.where(place > last if oldest_first else place < last)

        def work(db: sa.Connection) -> Page[AuditEntry]:
            # This raises if a key is missing, since a search would silently pass over its rows.
            secrets = [self._envelope.index_key(key_id) for key_id in _key_ids(db)] if tags else []
            tagged = (_tagged(secrets, name, values) for name, values in tags.items())
            rows = db.execute(query.where(*tagged).limit(limit + 1)).all()
            found = Page(read(self._envelope, row.data) for row in rows[:limit])
            if len(rows) > limit:
                found.next_page = f"{rows[limit - 1].at}.{rows[limit - 1].serial}"
            return found

        return await self._database.read(work)


def read(envelope: Envelope, data: bytes) -> AuditEntry:
    return AuditEntry.model_validate_json(envelope.decode(data))


def index(db: sa.Connection, envelope: Envelope, serial: int, entry: AuditEntry) -> None:
    secret = envelope.index_key(envelope.key_id)
    named = [("run", entry.root_id), ("label", entry.label), ("tool", entry.tool)]
    named += [("person", id) for id in entry.people]
    tags = {_tag(secret, name, value) for name, value in named if value is not None}
    db.execute(audit_tags.insert(), [{"tag": tag, "serial": serial} for tag in tags])


def _tag(secret: bytes, name: str, value: str) -> str:
    return hmac.digest(secret, row_key("audit", name, value).encode(), "sha256")[:16].hex()


def _tagged(secrets: list[bytes], name: str, values: Sequence[str]) -> sa.ColumnElement[bool]:
    wanted = audit_tags.c.tag.in_([_tag(key, name, value) for key in secrets for value in values])
    return audit.c.serial.in_(sa.select(audit_tags.c.serial).where(wanted))


def _key_ids(db: sa.Connection) -> Iterator[bytes]:
    """The keys that rows were written with. DISTINCT would walk through every row."""
    first = sa.select(audit.c.key_id).order_by(audit.c.key_id).limit(1)
    key_id = db.scalar(first)
    while key_id is not None:
        yield key_id
        key_id = db.scalar(first.where(audit.c.key_id > key_id))


def _microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def _place_in(page: str) -> tuple[int, int]:
    if found := re.fullmatch(r"(-?[0-9]{1,18})\.([0-9]{1,18})", page):
        return int(found[1]), int(found[2])
    raise Refused("page must be the next_page of an earlier search of the audit trail, whole.")
