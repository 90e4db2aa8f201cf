"""The parts of a transcript that are carried by reference."""

from collections.abc import Sequence

from pydantic import TypeAdapter

from batonpass.store.store import Store
from batonpass.types.errors import ConfigError
from batonpass.types.messages import Entry, Segment, TranscriptState

_ENTRY: TypeAdapter[Entry] = TypeAdapter(Entry)


async def write_segment(store: Store, entries: Sequence[Entry]) -> Segment:
    key = await store.blobs.put(b"\n".join(entry.encode() for entry in entries))
    return Segment(key=key, count=len(entries))


async def read_segments(store: Store, segments: Sequence[Segment]) -> list[Entry]:
    entries: list[Entry] = []
    for segment in segments:
        if segment.source == "blob":
            lines = (await store.blobs.get(segment.key)).split(b"\n")
        else:
            lines = await store.conversations.read(segment.key, segment.count)
        if len(lines) != segment.count:
            raise ConfigError(
                "The start of this run's conversation is not in the store "
                f"({store._database.name}). It was deleted, or the workers do not share one store: "
                "give them all the same BATONPASS_STORE."
            )
        entries += map(_ENTRY.validate_json, lines)
    return entries


async def read_transcript(store: Store, transcript: TranscriptState) -> list[Entry]:
    return await read_segments(store, transcript.stored) + transcript.entries
