"""Moving a tree's transcripts out of one store and into another."""

from batonpass.store import Store
from batonpass.store.segments import read_log, write_segment
from batonpass.types.checkpoint import Checkpoint
from batonpass.types.messages import Log
from batonpass.workflows.rules.copies import family
from batonpass.workflows.rules.journal import Journal


async def inline_logs(store: Store, root: Checkpoint) -> None:
    for state in family(root):
        state.log = Log(entries=await read_log(store, state.log))


async def seal_logs(store: Store, root: Checkpoint) -> None:
    """Carry by reference again what a workflow would."""
    for state in family(root):
        journal = Journal(state)
        if span := journal.sealable():
            journal.seal(await write_segment(store, state.log.entries[: len(span)]))
