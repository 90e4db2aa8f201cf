"""The independent record, and what must be true of it."""

import sqlite3
from collections import Counter
from contextlib import closing


class Ledger:
    def __init__(self, path):
        self.path = path

    def create(self):
        self._execute("PRAGMA journal_mode=WAL")
        self._execute("CREATE TABLE events (at INTEGER PRIMARY KEY, what, label, detail)")

    def _execute(self, statement, *values):
        with closing(sqlite3.connect(self.path, timeout=60, isolation_level=None)) as db:
            db.execute("PRAGMA synchronous=OFF")
            return db.execute(statement, values).fetchall()

    def write(self, what, label, detail=""):
        self._execute("INSERT INTO events VALUES (NULL, ?, ?, ?)", what, label, str(detail))

    def has(self, what, label):
        return bool(self._execute("SELECT 1 FROM events WHERE what = ? AND label = ?", what, label))

    def events(self):
        return self._execute("SELECT what, label, detail FROM events ORDER BY at")


def audit(events):
    """Every broken promise. A turn's label is `TASK:TURN`, and a call's is `TASK:TURN:N`."""
    faults, finished, approved, keys, starts = [], set(), {}, {}, Counter()
    for what, label, detail in events:
        if what in ("turn", "lookup", "ship", "refund"):
            if label in finished:
                faults.append(f"{what} {label} ran again after it had finished")
            # A call shows that its turn had finished, and so do its children's steps.
            parts = label.split(":")
            finished |= {":".join(parts[:end]) for end in range(2, len(parts), 2)}
        if what == "read":
            finished.add(label)
        elif what == "approved":
            approved[label] = detail
        elif what == "lookup" and keys.setdefault(label, detail) != detail:
            faults.append(f"lookup {label} was retried under another key")
        elif what == "refund" and approved.get(label) != detail:
            faults.append(f"refund {label} of {detail} ran, but {approved.get(label)} was approved")
        if what in ("ship", "refund"):
            starts[label] += 1
    return faults + [
        f"{label} started {count} times" for label, count in starts.items() if count > 1
    ]
