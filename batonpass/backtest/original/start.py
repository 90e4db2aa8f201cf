"""Where a trial starts: from a run's input, or from the moment before one of its turns."""

from dataclasses import dataclass, field
from datetime import datetime

from batonpass.backtest.original.histories import Histories
from batonpass.client.core.records import read
from batonpass.client.core.replayer import replay
from batonpass.client.core.workflow import family, requeue, unaccounted
from batonpass.client.events.reader import time_of
from batonpass.client.recovery.forking import through_task, turns_backwards
from batonpass.types.base import explain
from batonpass.types.checkpoint import Checkpoint
from batonpass.types.errors import Refused
from batonpass.types.messages import TranscriptState
from batonpass.types.requests import ApprovalsState
from batonpass.types.start import RunInput


@dataclass
class Start:
    input: RunInput
    time: datetime | None = None
    """When the original was at this point, unless this is its beginning."""
    states: dict[str, Checkpoint] = field(default_factory=dict)
    """By run id, the checkpoints in `input`."""
    restarted: list[str] = field(default_factory=list)
    """The children that were running then. Each starts again, from its last checkpoint."""

    def is_ahead(self, run_id: str, turn: int, at: datetime) -> bool:
        """Whether a trial has yet to take this turn, which the original began at this time."""
        if run_id in self.states:
            return turn > self.states[run_id].turn
        is_restarted = any(f"{run_id}/".startswith(f"{each}/") for each in self.restarted)
        return is_restarted or self.time is None or at >= self.time


async def start_of(histories: Histories, turn: int | None) -> Start:
    start = _first(histories) if turn is None else await _before_turn(histories, turn)
    start.input.stream, start.input.traceparent = False, None
    # A retry may have raised the limits, without which the original would not have come so far.
    raised = histories.states[histories.id].budget.of_retry
    start.input.budget = start.input.budget.updated(raised)
    if root := start.input.checkpoint:
        start.states = {histories.id: root} | {
            task.run_id: task.checkpoint
            for state in family(root)
            for task in state.tasks
            if task.checkpoint
        }
        for run_id, state in start.states.items():
            start.restarted += (task.run_id for task in unaccounted(state))
            _detach(histories, run_id, state)
    return start


def _first(histories: Histories) -> Start:
    """For a fork, or a run whose first executions have expired, this is a checkpoint."""
    try:
        return Start(read(histories.records[0].start.input, RunInput))
    except (ValueError, IndexError) as error:
        raise Refused(f"The input of {histories.id} is not valid: {explain(error)}") from None


async def _before_turn(histories: Histories, wanted: int) -> Start:
    turns = set()
    # Newest first: where a turn was tried more than once, the run went on from the last.
    for record in reversed(histories.of_root):
        for turn, index in turns_backwards(record):
            turns.add(turn)
            if turn == wanted:
                [state] = await replay([through_task(record, index)])
                run_input = RunInput(agent=state.first_agent, checkpoint=state)
                return Start(run_input, time_of(record.events[index]))
    choice = f"Choose from turn {min(turns)} to {max(turns)}" if turns else "No turn is retained"
    raise Refused(f"Run {histories.id} has no turn {wanted}. {choice}.")


def _detach(histories: Histories, run_id: str, state: Checkpoint) -> None:
    """Put the whole transcript in a checkpoint, drop its approvals and requeue its children."""
    transcript = state.transcript
    if (stored := histories.beginning(run_id, transcript.offset)) is None:
        raise Refused(f"The start of the transcript of {run_id} is no longer in the store.")
    state.transcript = TranscriptState(entries=stored + transcript.entries)
    state.approvals, state.unwritten_audit = ApprovalsState(), []
    state.origin.stream, state.origin.traceparent = False, None
    for task in unaccounted(state):
        requeue(state, task)
    for task in state.tasks:
        task.ask_again = False
        if task.mode == "spawned":
            task.status, task.checkpoint = "done", None
