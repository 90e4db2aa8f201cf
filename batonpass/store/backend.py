"""From a URL to transactions on SQLite or PostgreSQL, with errors that show no password."""

import os
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa
from platformdirs import user_data_path
from sqlalchemy.dialects import postgresql, sqlite

from batonpass.store.outages import StoreRefused, StoreUnavailable
from batonpass.types.errors import ConfigError

_BUSY_SECONDS = 30
_IDLE_WRITE_SECONDS = 30
_OLDEST_SQLITE = (3, 35)  # The first with RETURNING.
_READ_ONLY = "25006"
# libpq gives the cause of a failed connection only as text.
_REFUSAL = re.compile(
    "authentication failed|no password supplied|pg_hba|does not exist|unable to open database file"
)
_LIBPQ_DEFAULTS = {
    "connect_timeout": "10",
    "tcp_user_timeout": "30000",
    "fallback_application_name": "batonpass",
}


@dataclass(frozen=True)
class Backend:
    engine: sa.Engine
    name: str
    """Safe to show."""

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[sa.Connection]:
        try:
            with self.engine.begin() as db:
                if is_sqlite(db):
                    # A reader that turns writer fails at once if another wrote meanwhile.
                    db.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
                elif write:
                    # Otherwise a frozen worker's locks would hold up the one that takes over.
                    db.exec_driver_sql(
                        f"SET LOCAL idle_in_transaction_session_timeout = '{_IDLE_WRITE_SECONDS}s'"
                    )
                yield db
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0].rstrip(".")
            raise _kind_of(error)(
                f"The store ({self.name}) cannot be used: {cause}. "
                "Check the database, and the URL in BATONPASS_STORE or `store=`."
            ) from None


def _kind_of(error: sa.exc.DBAPIError) -> type[Exception]:
    if not (error.connection_invalidated or isinstance(error, sa.exc.OperationalError)):
        return ConfigError
    return StoreRefused if _REFUSAL.search(str(error.orig)) else StoreUnavailable


def backend_for(url: str | None, connections: int) -> Backend:
    if url is None:
        return _sqlite(user_data_path("batonpass", appauthor=False) / "store.db", connections)
    scheme, _, rest = url.strip().partition("://")
    # A URL copied from another SQLAlchemy application may name that application's driver.
    kind = scheme.lower().partition("+")[0]
    if kind in ("postgres", "postgresql") and "://" in url:
        return _postgres(f"postgresql://{rest}", connections)
    if kind == "sqlite" and re.fullmatch(r"/[^?]+", rest) and rest != "/:memory:":
        return _sqlite(Path(rest[1:]).expanduser().absolute(), connections)
    raise ConfigError(
        "The store's URL must be postgresql://USER:PASSWORD@HOST/DATABASE, or name a file as "
        "sqlite:///relative.db or sqlite:////absolute.db. Correct BATONPASS_STORE or `store=`."
    )


def is_sqlite(db: sa.Connection) -> bool:
    return db.dialect.name == "sqlite"


@contextmanager
def short_lock_waits(db: sa.Connection) -> Iterator[None]:
    """In the block, a statement that meets a lock fails after two seconds."""
    if not is_sqlite(db):
        db.exec_driver_sql("SET LOCAL lock_timeout = 2000")
        yield
        return
    db.exec_driver_sql("PRAGMA busy_timeout = 2000")
    try:
        yield
    finally:
        db.exec_driver_sql(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")


def insert(db: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that can take an ON CONFLICT clause."""
    return sqlite.insert(table) if is_sqlite(db) else postgresql.insert(table)


def _sqlite(path: Path, connections: int) -> Backend:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise ConfigError(
            f"The store needs SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}. "
            "Use a newer build of Python, or set BATONPASS_STORE to a PostgreSQL database."
        )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            path.touch(mode=0o600, exist_ok=False)
    except OSError as error:
        raise ConfigError(
            f"The store ({path}) cannot be created: {error.strerror}. "
            "Set BATONPASS_STORE to a place that this user can write."
        ) from None

    def connect() -> sqlite3.Connection:
        db = sqlite3.connect(path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            _use_write_ahead_log(db)
            db.execute("PRAGMA secure_delete = ON")
        except sqlite3.Error:
            db.close()
            raise
        return db

    engine = sa.create_engine(
        "sqlite://",
        creator=connect,
        poolclass=sa.QueuePool,
        pool_size=connections,
        hide_parameters=True,
    )
    return Backend(engine, str(path))


def _use_write_ahead_log(db: sqlite3.Connection) -> None:
    # When two connections switch a new file at once, SQLite fails one without waiting.
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _postgres(url: str, connections: int) -> Backend:
    try:
        import psycopg
    except ImportError:
        raise ConfigError(
            "A PostgreSQL store needs its driver: pip install 'batonpass[postgres]'."
        ) from None
    # libpq's complaints quote the URL, and it takes part of an unescaped password for the address.
    malformed = ConfigError(
        "The store's PostgreSQL URL is malformed, or has a parameter that libpq does not know. "
        "In the user and password, write @ as %40, / as %2F and % as %25."
    )
    try:
        settings = psycopg.conninfo.conninfo_to_dict(url)
    except (psycopg.Error, ValueError):
        raise malformed from None
    host, port, name = (str(settings.get(part, "")) for part in ("host", "port", "dbname"))
    if "@" in host + name or not re.fullmatch(r"[\d,]*", port):
        raise malformed
    if "," in host:
        settings.setdefault("target_session_attrs", "read-write")
    # libpq reads PGPASSWORD and the like itself, and would keep an env file's carriage return.
    from_env_file = {
        option.keyword.decode(): value.removesuffix("\r")
        for option in psycopg.pq.Conninfo.get_defaults()
        if option.envvar and (value := os.environ.get(option.envvar.decode(), "")).endswith("\r")
    }
    conninfo = psycopg.conninfo.make_conninfo("", **_LIBPQ_DEFAULTS | from_env_file | settings)
    engine = sa.create_engine(
        "postgresql+psycopg://",
        # Prepared statements break behind a pooler in transaction mode.
        creator=lambda: psycopg.connect(conninfo, prepare_threshold=None),
        isolation_level="READ COMMITTED",
        pool_size=connections,
        pool_pre_ping=True,
        hide_parameters=True,
    )
    sa.event.listen(engine, "handle_error", _disconnect_if_read_only)
    return Backend(engine, f"postgresql://{host}{port and ':'}{port}/{name}")


def _disconnect_if_read_only(context: sa.engine.ExceptionContext) -> None:
    """After a failover, every pooled connection may lead to the server that was demoted."""
    if getattr(context.original_exception, "sqlstate", None) == _READ_ONLY:
        context.is_disconnect = True
