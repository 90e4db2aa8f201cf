"""Moving a tree's transcripts out of one store and into another."""

from batonpass.client.core.workflow import TranscriptRules, family
from batonpass.store import Store
from batonpass.store.segments import read_transcript, write_segment
from batonpass.types.checkpoint import Checkpoint
from batonpass.types.messages import TranscriptState


async def inline_transcripts(store: Store, root: Checkpoint) -> None:
    """Copy the stored parts of each transcript into its checkpoint."""
    for state in family(root):
        state.transcript = TranscriptState(entries=await read_transcript(store, state.transcript))


async def store_transcripts(store: Store, root: Checkpoint) -> None:
    """Move each long transcript to the store, as a workflow would."""
    for state in family(root):
        transcript = TranscriptRules(state)
        if span := transcript.storable():
            transcript.mark_stored(
                await write_segment(store, state.transcript.entries[: len(span)])
            )
