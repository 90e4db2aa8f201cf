"""Writing a run to a file, and taking it up from one."""

from os import PathLike
from pathlib import Path

from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from batonpass.client.core.connection import Connection
from batonpass.client.core.launching import launch
from batonpass.client.core.records import Record, fetch, tree
from batonpass.client.core.replayer import state_of
from batonpass.client.core.workflow import family, rename
from batonpass.client.recovery import archive
from batonpass.client.recovery.retrying import input_from, require_unfinished, retry
from batonpass.client.recovery.salvage import Salvage
from batonpass.client.recovery.transcripts import inline_transcripts, store_transcripts
from batonpass.store import Store
from batonpass.types.budget import Budget
from batonpass.types.checkpoint import Checkpoint
from batonpass.types.errors import Refused, RunNotFound


async def export(client: Connection, run_id: str, path: str | PathLike[str]) -> archive.Archive:
    latest = await fetch(client, run_id)
    latest.require_root("export")
    state = await Salvage(client, wait=False).checkpoint(latest)
    await inline_transcripts(client.store, state)
    contents = archive.Archive(state, await tree(client, latest))
    await archive.write(contents, Path(path), client.temporal.data_converter.payload_codec)
    return contents


async def resume(
    client: Connection,
    path: str | PathLike[str],
    *,
    id: str | None = None,
    model: str | None = None,
    budget: Budget | None = None,
) -> str:
    """Go on with the run in an export file, and give the id that it now has."""
    contents = await archive.read(Path(path), client.temporal.data_converter.payload_codec)
    state, exported = contents.checkpoint, contents.latest
    require_unfinished(exported)
    id = id or exported.run_id
    if await _is_still_here(client, exported, state):
        # Under two ids, one run could be taken up twice.
        if id != exported.run_id:
            raise Refused(f"Run {exported.run_id} is still on this server. Retry or fork it.")
        await retry(client, id, model=model, budget=budget, execution=exported.execution)
        return id
    rename(state, id)
    await _move_conversations(client.store, state)
    await store_transcripts(client.store, state)
    run_input = input_from(client, state, model=model, budget=budget)
    try:
        await launch(client, id, run_input, WorkflowIDReusePolicy.REJECT_DUPLICATE)
    except WorkflowAlreadyStartedError:
        raise Refused(f"There is already a run {id!r}. Resume under another id.") from None
    return id


async def _is_still_here(client: Connection, exported: Record, state: Checkpoint) -> bool:
    """Refuses if the run has moved on, since the file would repeat what it has done since."""
    try:
        here = await fetch(client, exported.run_id)
    except RunNotFound:
        return False
    if (await state_of(client, here)).origin.lineage != state.origin.lineage:
        return False
    if here.execution != exported.execution or here.status != exported.status:
        raise Refused(
            f"Run {here.run_id} has gone on since the file was written. Retry or fork the run."
        )
    if here.status == "running":
        raise Refused(f"Run {here.run_id} is still running on this server.")
    return True


async def _move_conversations(store: Store, root: Checkpoint) -> None:
    """Where this store lacks a conversation, the run saves its whole log to it."""
    for state in family(root):
        conversation = state.conversation
        if (
            conversation
            and conversation.base is not None
            and not await store.conversations.read(conversation.key, 1)
        ):
            conversation.base = conversation.saved = 0
