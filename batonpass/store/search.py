"""The full-text index of memories: FTS5 on SQLite, tsvector with GIN on PostgreSQL.

It holds only hexadecimal tokens, so nothing that reaches it can be search syntax.
"""

import json
from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa

from batonpass.store.backend import is_sqlite


class _Statements(NamedTuple):
    create: list[str]
    add: str
    remove: str
    find: str


_SQLITE = _Statements(
    create=["CREATE VIRTUAL TABLE batonpass_search USING fts5(tokens, detail=none)"],
    add="INSERT INTO batonpass_search (rowid, tokens) VALUES (:serial, :tokens)",
    remove="DELETE FROM batonpass_search WHERE rowid = :serial",
    find="SELECT token.value, batonpass_search.rowid FROM json_each(:tokens) AS token"
    " CROSS JOIN batonpass_search WHERE batonpass_search MATCH token.value",
)
_POSTGRES = _Statements(
    create=[
        "CREATE TABLE batonpass_search (serial bigint PRIMARY KEY, tokens tsvector NOT NULL)",
        # With fastupdate, each word of a query would scan the whole list of recent inserts.
        "CREATE INDEX batonpass_search_tokens ON batonpass_search USING gin (tokens)"
        " WITH (fastupdate = off)",
    ],
    add="INSERT INTO batonpass_search VALUES (:serial, CAST(:tokens AS tsvector))",
    remove="DELETE FROM batonpass_search WHERE serial = :serial",
    find="SELECT token, serial FROM json_array_elements_text(CAST(:tokens AS json)) AS token"
    " JOIN batonpass_search ON tokens @@ CAST(token AS tsquery)",
)


def create_index(db: sa.Connection) -> None:
    for statement in _statements(db).create:
        db.exec_driver_sql(statement)


def add(db: sa.Connection, serial: int, tokens: Iterable[str]) -> None:
    # Sorted, so that the index does not keep the order of the words.
    db.execute(sa.text(_statements(db).add), {"serial": serial, "tokens": " ".join(sorted(tokens))})


def remove(db: sa.Connection, serial: int) -> None:
    db.execute(sa.text(_statements(db).remove), {"serial": serial})


def compact(db: sa.Connection) -> None:
    """Drop the tokens of removed rows, which FTS5 otherwise keeps until its next merge."""
    if is_sqlite(db):
        db.exec_driver_sql("INSERT INTO batonpass_search (batonpass_search) VALUES ('optimize')")


def find(db: sa.Connection, tokens: Iterable[str]) -> list[tuple[str, int]]:
    """Each of the tokens with the serial of each memory that has it."""
    rows = db.execute(sa.text(_statements(db).find), {"tokens": json.dumps(list(tokens))})
    return [(token, serial) for token, serial in rows]


def _statements(db: sa.Connection) -> _Statements:
    return _SQLITE if is_sqlite(db) else _POSTGRES
