"""Moving a tree's transcripts out of one store and into another."""

from batonpass.store import Store
from batonpass.store.segments import read_transcript, write_segment
from batonpass.types.checkpoint import Checkpoint
from batonpass.types.messages import TranscriptState
from batonpass.workflows.lifecycle.copies import family
from batonpass.workflows.transcript.rules import TranscriptRules


async def inline_logs(store: Store, root: Checkpoint) -> None:
    for state in family(root):
        state.transcript = TranscriptState(entries=await read_transcript(store, state.transcript))


async def seal_logs(store: Store, root: Checkpoint) -> None:
    """Carry by reference again what a workflow would."""
    for state in family(root):
        journal = TranscriptRules(state)
        if span := journal.storable():
            journal.mark_stored(await write_segment(store, state.transcript.entries[: len(span)]))
