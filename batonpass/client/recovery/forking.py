"""A new run from the moment before one of a run's turns."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from batonpass.client.core import ids
from batonpass.client.core.connection import Connection
from batonpass.client.core.executions import backwards
from batonpass.client.core.launching import launch
from batonpass.client.core.records import Record, attributes_of, fetch, kind_of, read
from batonpass.client.core.replayer import replayed, state_of
from batonpass.client.core.workflow import branch
from batonpass.client.recovery.retrying import input_from
from batonpass.client.recovery.transcripts import inline_transcripts, store_transcripts
from batonpass.types.activities import TURN
from batonpass.types.checkpoint import Checkpoint
from batonpass.types.errors import Refused
from batonpass.types.turns import TurnInput


async def fork(
    client: Connection,
    run_id: str,
    at: int,
    *,
    id: str | None = None,
    model: str | None = None,
    message: str | None = None,
) -> str:
    """Start the fork, and give its id."""
    id = ids.checked_or_new(id)
    latest = await fetch(client, run_id)
    latest.require_root("fork")
    state = await _before_turn(client, latest, at)
    if state.finish and not message:
        raise Refused(f"Run {run_id} had answered before turn {at}, so the fork needs a message.")
    branch(state, id)
    # Transcripts are copied, so that the fork outlives the original's conversation.
    await inline_transcripts(client.store, state)
    await store_transcripts(client.store, state)
    run_input = input_from(client, state, model=model, message=message)
    try:
        reuse = WorkflowIDReusePolicy.REJECT_DUPLICATE
        await launch(client, id, run_input, reuse, latest.start.task_queue.name)
    except WorkflowAlreadyStartedError:
        raise Refused(f"There is already a run {id!r}. Give the fork another id.") from None
    return id


async def _before_turn(client: Connection, latest: Record, at: int) -> Checkpoint:
    turns = set()
    # Newest first: where a turn was tried more than once, the run went on from the last.
    async for record in backwards(client, latest):
        for turn, index in turns_backwards(record):
            turns.add(turn)
            if turn == at:
                return await replayed(client, through_task(record, index))
    state = await state_of(client, latest)
    if not state.steps:
        if at == state.turn + 1:
            return state
        turns.add(state.turn + 1)
    choice = f"Choose from turn {min(turns)} to {max(turns)}" if turns else "No turn is retained"
    raise Refused(f"Run {latest.run_id} cannot be forked at turn {at}. {choice}.")


def turns_backwards(record: Record) -> Iterator[tuple[int, int]]:
    """Newest first, each turn's number and the index of the event that scheduled it."""
    for index, event in reversed(list(enumerate(record.events))):
        body = attributes_of(event)
        if kind_of(event) == "activity_task_scheduled" and body.activity_type.name == TURN.name:
            yield read(body.input, TurnInput).turn, index


def through_task(record: Record, index: int) -> Record:
    """The history up to the last command of the workflow task that wrote this event."""
    commands = takewhile(
        lambda event: (
            getattr(attributes_of(event), "workflow_task_completed_event_id", 0)
            or kind_of(event).startswith("workflow_execution_update")
        ),
        record.events[index:],
    )
    return replace(record, events=[*record.events[:index], *commands])
