"""A past run's histories, from the server or from a file, and the state of each of its agents."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from batonpass.client.core.connection import Connection
from batonpass.client.core.executions import tree
from batonpass.client.core.records import Record, fetch
from batonpass.client.core.replayer import replay
from batonpass.client.core.workflow import family
from batonpass.client.recovery import archive
from batonpass.store import Store
from batonpass.store.converter import data_converter
from batonpass.store.segments import read_segments
from batonpass.types.checkpoint import Checkpoint
from batonpass.types.errors import ConfigError
from batonpass.types.messages import Entry


@dataclass
class Histories:
    records: list[Record]
    """The root's executions come first, in order."""
    files: list[bytes] = field(default_factory=list)
    """The blobs that an export carries."""
    states: dict[str, Checkpoint] = field(default_factory=dict)
    """By run id, the last state of each agent."""
    has_spawned: bool = False
    _entries: dict[str, dict[int, Entry]] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return self.records[0].run_id

    @property
    def of_root(self) -> list[Record]:
        return [record for record in self.records if record.run_id == self.id]

    def transcript(self, run_id: str) -> dict[int, Entry]:
        """An agent's entries, in order and by position. Those that are lost are left out."""
        length = self.states[run_id].transcript.length if run_id in self.states else 0
        known = self._entries.get(run_id, {})
        return {at: known[at] for at in range(length) if at in known}

    def beginning(self, run_id: str, length: int) -> list[Entry] | None:
        """The first entries of an agent's transcript, or None if any of them is lost."""
        known = self._entries.get(run_id, {})
        return [known[at] for at in range(length)] if known.keys() >= {*range(length)} else None

    async def _gather(self, run_id: str, state: Checkpoint, store: Store) -> None:
        """Note a checkpoint's entries. The store is read only if earlier executions lack some."""
        known, transcript = self._entries.setdefault(run_id, {}), state.transcript
        if not known.keys() >= {*range(transcript.offset)}:
            with suppress(ConfigError):
                known |= enumerate(await read_segments(store, transcript.stored))
        known |= enumerate(transcript.entries, transcript.offset)


async def from_server(client: Connection, run_id: str) -> Histories:
    latest = await fetch(client, run_id)
    latest.require_root("backtest")
    return await _replayed(Histories(await tree(client, latest)), client.store)


async def from_file(path: Path, store: Store) -> Histories:
    contents = await archive.read(path, data_converter(store).payload_codec)
    histories = Histories(contents.records, contents.files)
    # Its checkpoint has the transcripts whole, which this store may never have seen.
    await histories._gather(histories.id, contents.checkpoint, store)
    for task in (task for state in family(contents.checkpoint) for task in state.tasks):
        if task.checkpoint:
            await histories._gather(task.run_id, task.checkpoint, store)
    return await _replayed(histories, store)


async def _replayed(histories: Histories, store: Store) -> Histories:
    records, histories.records = histories.records, []
    spawned: list[list[int]] = []
    for record, state in zip(records, await replay(records), strict=True):
        if state.place and state.place.mode == "spawned":
            spawned.append(state.position)
        # A client spawned these agents, not a model, so a trial would never start them.
        if not any(state.position[: len(top)] == top for top in spawned):
            histories.records.append(record)
            histories.states[record.run_id] = state
            await histories._gather(record.run_id, state, store)
    histories.has_spawned = bool(spawned)
    return histories
