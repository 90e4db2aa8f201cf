"""The shop's books, in SQLite. Nothing here stops a refund from being written twice."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

BOOKS = """
CREATE TABLE IF NOT EXISTS charges (id TEXT PRIMARY KEY, order_id TEXT, cents INTEGER);
CREATE TABLE IF NOT EXISTS refunds (charge_id TEXT, cents INTEGER, approved_by TEXT, run_id TEXT);
INSERT OR IGNORE INTO charges VALUES ('ch_1', 'A-1042', 4900), ('ch_2', 'A-1042', 4900);
"""


def path() -> Path:
    named = os.environ.get("BATONPASS_DEMO_LEDGER", "").strip()
    return Path(named).absolute() if named else user_data_path("batonpass") / "demo-ledger.db"


@contextmanager
def _books() -> Iterator[sqlite3.Connection]:
    path().parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path())) as database, database:
        database.row_factory = sqlite3.Row
        database.executescript(BOOKS)
        yield database


def charges(order_id: str) -> dict[str, float]:
    """Dollars, by the charge's id."""
    with _books() as books:
        rows = books.execute("SELECT id, cents FROM charges WHERE order_id = ?", [order_id])
        return {row["id"]: row["cents"] / 100 for row in rows}


def write_refund(charge_id: str, cents: int, approved_by: str | None, run_id: str) -> None:
    with _books() as books:
        written = books.execute(
            "INSERT INTO refunds SELECT id, ?, ?, ? FROM charges WHERE id = ? AND cents >= ?",
            [cents, approved_by, run_id, charge_id, cents],
        )
        if not written.rowcount:
            raise ValueError(f"there is no charge {charge_id} of at least that amount")


def refunds(run_id: str) -> list[dict[str, Any]]:
    with _books() as books:
        return list(map(dict, books.execute("SELECT * FROM refunds WHERE run_id = ?", [run_id])))
