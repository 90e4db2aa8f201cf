"""The independent record: a file to which every process appends, one line for each entry."""

import json
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple


class Entry(NamedTuple):
    what: str
    label: str
    """A task's label is its run's id or, for a child, the label of the call that starts it.
    A turn's is `TASK:TURN`, and a call's is `TASK:TURN:NAME`."""
    detail: dict
    time: float = 0


def run_of(label):
    return label.partition(":")[0]


def task_of(call):
    return call.rsplit(":", 2)[0]


class Ledger:
    def __init__(self, path):
        self.path = Path(path)
        self._entries, self._by_label, self._bytes_read = [], defaultdict(list), 0

    def write(self, what, label, **detail):
        # One append and no lock, since a frozen worker would keep a lock from everyone else.
        with self.path.open("ab", buffering=0) as file:
            file.write(json.dumps([what, label, detail, time.time()]).encode() + b"\n")

    def entries(self):
        with self.path.open("rb") as file:
            file.seek(self._bytes_read)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._bytes_read += len(line)
                entry = Entry(*json.loads(line))
                self._entries.append(entry)
                self._by_label[entry.what, entry.label].append(entry)
        return self._entries

    def find(self, what, label):
        self.entries()
        return self._by_label.get((what, label), [])
