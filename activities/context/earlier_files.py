"""The files of a conversation's earlier runs, which a new run gets as artifacts."""

from collections.abc import Sequence

from temporalio import activity

from batonpass.store import Store
from batonpass.store.files import store_file
from batonpass.types.files import MAX_FILES, Attachment
from batonpass.types.messages import Entry
from batonpass.types.turns import TurnInput


async def of_earlier_runs(
    store: Store, turn: TurnInput, transcript: Sequence[Entry]
) -> list[Attachment]:
    """The latest of those files, as references. Empty once this run has had a whole reply."""
    own = transcript[turn.base :] if turn.base else ()
    if turn.turn > 1 and (not own or any(e.role == "assistant" and not e.cut for e in own)):
        return []
    # A fork has left its conversation and has no `base`, but no reply so far is its own.
    replies = (at for at, entry in enumerate(transcript) if entry.role == "assistant")
    earlier = transcript[: turn.base or max(replies, default=0)]
    messages = (each for each in earlier if each.role == "user" or each.role == "tool")
    files = [file for message in messages for file in message.files][-MAX_FILES:]
    return [await store_file(store, file, activity.info().workflow_run_id) for file in files]
