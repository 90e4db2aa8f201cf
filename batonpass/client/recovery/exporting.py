"""Writing a run to a file, and taking it up from one."""

import asyncio
from contextlib import suppress
from os import PathLike
from pathlib import Path

from temporalio.client import WorkflowFailureError
from temporalio.common import RawValue, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from batonpass.client.core.connection import Connection
from batonpass.client.core.conversations import IfMovedOn, check_moved_on
from batonpass.client.core.executions import is_working, tree
from batonpass.client.core.launching import launch
from batonpass.client.core.records import Record, fetch
from batonpass.client.core.replayer import state_of
from batonpass.client.core.workflow import family, rename
from batonpass.client.recovery import archive
from batonpass.client.recovery.files import blobs_of_files
from batonpass.client.recovery.retrying import input_from, require_unfinished, retry
from batonpass.client.recovery.salvage import Salvage
from batonpass.client.recovery.transcripts import inline_transcripts, store_transcripts
from batonpass.store import Store
from batonpass.types.budget import Budget
from batonpass.types.checkpoint import Checkpoint
from batonpass.types.errors import BatonpassError, Refused, RunNotFound

PARKING_SECONDS = 60


async def export(
    client: Connection, run_id: str, path: str | PathLike[str], *, park: bool = False
) -> archive.Archive:
    # Written before parking too, so that the run is not stopped if the file cannot be written.
    contents = await _write(client, run_id, path)
    if park and contents.latest.status == "running":
        await _park(client, contents)
        contents = await _write(client, run_id, path)
    return contents


async def _park(client: Connection, contents: archive.Archive) -> None:
    """Cancel a waiting run. Its work is kept, and its requests are asked again when it resumes."""
    run_id, state = contents.latest.run_id, contents.checkpoint
    if not await client.has_worker(contents.latest.start.task_queue.name):
        raise Refused(f"Parking {run_id} needs a worker. Start one with `batonpass worker APP`.")
    if not (state.approvals.open or state.idle) or await is_working(client, run_id):
        raise Refused(f"Run {run_id} is still working. Park it once it only waits.")
    handle = client.temporal.get_workflow_handle(run_id, result_type=RawValue)
    await handle.cancel(reason="parked in an export")
    try:
        async with asyncio.timeout(PARKING_SECONDS):
            with suppress(WorkflowFailureError):
                await handle.result()
    except TimeoutError:
        raise BatonpassError(
            f"Run {run_id} was told to stop, but no worker has stopped it yet. "
            "Export it again once one has."
        ) from None


async def _write(client: Connection, run_id: str, path: str | PathLike[str]) -> archive.Archive:
    latest = await fetch(client, run_id)
    latest.require_root("export")
    state = await Salvage(client, wait=False).checkpoint(latest)
    await inline_transcripts(client.store, state)
    files = await blobs_of_files(client.store, state)
    contents = archive.Archive(state, await tree(client, latest), files)
    await archive.write(contents, Path(path), client.temporal.data_converter.payload_codec)
    return contents


async def resume(
    client: Connection,
    path: str | PathLike[str],
    *,
    id: str | None = None,
    model: str | None = None,
    budget: Budget | None = None,
    if_moved_on: IfMovedOn = "warn",
) -> str:
    """Go on with the run in an export file, and give the id that it now has."""
    contents = await archive.read(Path(path), client.temporal.data_converter.payload_codec)
    state, exported = contents.checkpoint, contents.latest
    require_unfinished(exported)
    id = id or exported.run_id
    for blob in contents.files:
        await client.store.blobs.put(blob)
    if await _is_still_here(client, exported, state):
        # Under two ids, one run could be taken up twice.
        if id != exported.run_id:
            raise Refused(f"Run {exported.run_id} is still on this server. Retry or fork it.")
        await retry(
            client,
            id,
            model=model,
            budget=budget,
            if_moved_on=if_moved_on,
            execution=exported.execution,
        )
        return id
    rename(state, id)
    await _move_conversations(client.store, state)
    await check_moved_on(client.store, exported, state, if_moved_on)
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
    if (await state_of(client, here, to_read=True)).origin.lineage != state.origin.lineage:
        return False
    if here.execution != exported.execution or here.status != exported.status:
        raise Refused(
            f"Run {here.run_id} has gone on since the file was written. Retry or fork the run."
        )
    if here.status == "running":
        raise Refused(f"Run {here.run_id} is still running on this server.")
    return True


async def _move_conversations(store: Store, root: Checkpoint) -> None:
    """Where this store lacks a conversation, the run saves its whole transcript to it."""
    for state in family(root):
        conversation = state.conversation
        if (
            conversation
            and conversation.base is not None
            and not await store.conversations.read(conversation.key, 1)
        ):
            conversation.base = conversation.saved = 0
