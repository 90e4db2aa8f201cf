"""The tables, and the way from an older release's to these.

To add a table, define it here: whichever process finds it missing creates it. The version stays,
so an older release, which ignores the table, can go on using the store during a rolling upgrade.
To change a table, edit it here and add to UPGRADES the step that alters an existing database.
That raises the version, and older releases then refuse the store.

Ids are `row_key` digests, and every binary column but `key_id` is encoded by an `Envelope`.
"""

from collections.abc import Callable

import sqlalchemy as sa

from batonpass.store import search
from batonpass.store.backend import Backend, is_sqlite
from batonpass.types.errors import ConfigError

UPGRADES: list[Callable[[sa.Connection], None]] = []
"""The first step takes version 1 to 2, and so on."""

_MIGRATION_LOCK = int.from_bytes(b"batonpas")

metadata = sa.MetaData()

version = sa.Table("batonpass_schema", metadata, sa.Column("version", sa.Integer, nullable=False))

blobs = sa.Table(
    "batonpass_blobs",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("put_at", sa.Double, nullable=False),
    # Last, so that SQLite reads the other columns without walking through it.
    sa.Column("data", sa.LargeBinary, nullable=False),
)

conversations = sa.Table(
    "batonpass_conversations",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("length", sa.Integer, nullable=False),
    sa.Column("holder", sa.LargeBinary),
    sa.Column("agent", sa.LargeBinary),
)

entries = sa.Table(
    "batonpass_entries",
    metadata,
    sa.Column("conversation", sa.Text, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("writer", sa.Text, nullable=False),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
    sa.UniqueConstraint("conversation", "writer", "number"),
)

memories = sa.Table(
    "batonpass_memories",
    metadata,
    sa.Column("serial", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("namespace", sa.Text, nullable=False),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("key_id", sa.LargeBinary, nullable=False),
    sa.Column("text", sa.LargeBinary, nullable=False),
    sa.UniqueConstraint("namespace", "id"),
    sa.Index("batonpass_memories_by_key", "namespace", "key_id"),
)

drafts = sa.Table(
    "batonpass_drafts",
    metadata,
    sa.Column("turn", sa.Text, primary_key=True),
    sa.Column("position", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("starts_over", sa.Boolean, nullable=False),
    sa.Column("written_at", sa.Double, nullable=False),
    sa.Column("text", sa.LargeBinary, nullable=False),
)

audit = sa.Table(
    "batonpass_audit",
    metadata,
    sa.Column("serial", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("at", sa.BigInteger, nullable=False),  # In microseconds since 1970.
    sa.Column("key_id", sa.LargeBinary, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
    sa.Index("batonpass_audit_by_time", "at", "serial"),
    sa.Index("batonpass_audit_by_key", "key_id"),
)

audit_tags = sa.Table(
    "batonpass_audit_tags",
    metadata,
    sa.Column("serial", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("tag", sa.Text, primary_key=True),
    sa.Index("batonpass_audit_by_tag", "tag", "serial"),
)


def migrate(backend: Backend) -> None:
    """Create or upgrade the tables: all or nothing, and one process at a time."""
    latest = len(UPGRADES) + 1
    with backend.transaction(write=False) as db:
        if _stored_version(db) == latest and not _missing_tables(db):
            return
    with backend.transaction(write=True) as db:
        if not is_sqlite(db):
            db.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        found = _stored_version(db)
        if found is None:
            metadata.create_all(db, checkfirst=False)
            search.create_index(db)
            db.execute(version.insert().values(version=latest))
        elif found > latest:
            raise ConfigError(
                f"The store ({backend.name}) has schema version {found}, from a newer release of "
                f"batonpass; this one knows up to version {latest}. Upgrade batonpass."
            )
        else:
            for upgrade in UPGRADES[found - 1 :]:
                upgrade(db)
            metadata.create_all(db, _missing_tables(db), checkfirst=False)
            db.execute(version.update().values(version=latest))


def _stored_version(db: sa.Connection) -> int | None:
    return db.scalar(version.select()) if sa.inspect(db).has_table(version.name) else None


def _missing_tables(db: sa.Connection) -> list[sa.Table]:
    present = set(sa.inspect(db).get_table_names())
    return [table for table in metadata.sorted_tables if table.name not in present]
