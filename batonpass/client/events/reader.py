"""From one execution's history to events. It reads nothing else, so it also works on a file."""

from collections import deque
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from pydantic import ValidationError
from temporalio.api.enums.v1 import WorkflowTaskFailedCause
from temporalio.api.history.v1 import HistoryEvent

from batonpass.client.core.records import (
    Record,
    attributes_of,
    cancel_reason,
    kind_of,
    message_of,
    read,
)
from batonpass.client.core.replayer import ReplayFailed
from batonpass.client.events.endings import ending_of
from batonpass.client.events.memos import MemoReader
from batonpass.types import events
from batonpass.types.activities import CLAIM, FINISH_CALL, TOOL, TURN, Claimed
from batonpass.types.base import explain
from batonpass.types.events import Event
from batonpass.types.messages import AssistantMessage, Summary, UserMessage
from batonpass.types.requests import REQUEST_MEMO, RequestMemo
from batonpass.types.start import RunInput
from batonpass.types.tool_calls import FinishCallInput, ToolInput, ToolOutcome
from batonpass.types.turns import TurnInput, TurnResult

ACTIVITY_LOSSES = ("activity_task_failed", "activity_task_timed_out", "activity_task_canceled")
RESET = WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_RESET_WORKFLOW
WORKERS_FAULTS = (
    WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_WORKFLOW_WORKER_UNHANDLED_FAILURE,
    WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_NON_DETERMINISTIC_ERROR,
    WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_EXTERNAL_STORAGE_FAILURE,
)


def events_of(records: Iterable[Record]) -> list[Event]:
    """The events of these histories, by time. They have no ids."""
    found: list[Event] = []
    for record in records:
        reader = EventReader(record.run_id)
        found += (event for entry in record.events for event in reader.read(entry))
    return sorted(found, key=lambda event: event.at)


def time_of(entry: HistoryEvent) -> datetime:
    return entry.event_time.ToDatetime(UTC)


class EventReader:
    """A history always gives the same events, and a longer one only adds to them."""

    def __init__(self, run_id: str) -> None:
        self.run_id, self.agent = run_id, ""
        self.position: list[int] = []
        self.streamed_turns: deque[str | None] = deque()
        """For each `turn_started` so far: its activity's id, or None if it is not streamed."""
        self._cancel_reason: str | None = None
        self._input: UserMessage | None = None
        """What the execution was started with, until a turn has read it."""
        self._open: dict[int, events.TurnStarted | events.ToolStarted | None] = {}
        """Open activities, by the id of the entry that scheduled them. None stands for a claim."""
        self._at_most_once: set[int] = set()
        """The events that scheduled a tool which is not idempotent."""
        self._finishing: dict[int, tuple[str, str]] = {}
        """The activities that finish deferred calls, each with its call's id and its tool."""
        self._memos = MemoReader()

    def read(self, entry: HistoryEvent) -> Iterator[Event]:
        """The events of one entry of the history, whose payloads must have been decoded."""
        try:
            yield from self._read(entry)
        except ValidationError as error:
            raise ReplayFailed(self.run_id, explain(error)) from None

    def _read(self, entry: HistoryEvent) -> Iterator[Event]:
        kind, body = kind_of(entry), attributes_of(entry)
        self._at = time_of(entry)
        if kind == "workflow_execution_started":
            yield from self._start(body)
        elif kind == "activity_task_scheduled":
            yield from self._schedule(entry.event_id, body)
        elif kind == "activity_task_completed" and body.scheduled_event_id in self._open:
            yield from self._complete(self._open.pop(body.scheduled_event_id), body.result)
        elif kind == "activity_task_completed" and body.scheduled_event_id in self._finishing:
            call = self._finishing.pop(body.scheduled_event_id)
            yield self._outcome(*call, read(body.result, ToolOutcome))
        elif kind in ACTIVITY_LOSSES and body.scheduled_event_id in self._open:
            cause = message_of(body.failure) if hasattr(body, "failure") else "it was cancelled"
            id = body.scheduled_event_id
            was_untaken = kind == "activity_task_canceled" and not body.started_event_id
            status = "invalid" if was_untaken and id in self._at_most_once else "unknown"
            yield from self._lose(self._open.pop(id), cause, status)
        elif kind == "workflow_properties_modified" and REQUEST_MEMO in body.upserted_memo.fields:
            data = body.upserted_memo.fields[REQUEST_MEMO].data
            yield from self._memos.read(RequestMemo.model_validate_json(data), self._here())
        elif kind == "workflow_execution_cancel_requested":
            self._cancel_reason = cancel_reason(body)
        elif kind == "workflow_task_failed" and body.cause == RESET:
            yield events.WasReset(**self._here(), reason=body.failure.message or None)
        elif kind == "workflow_task_failed" and body.cause in WORKERS_FAULTS:
            yield events.Stalled(**self._here(), cause=message_of(body.failure))
        elif ending := ending_of(kind, body, bool(self.position), self._cancel_reason):
            while self._open:
                yield from self._lose(self._open.pop(min(self._open)), "the run was stopped")
            yield events.Ended(**self._here(), **ending)

    def _here(self) -> dict[str, Any]:
        """The fields that all events have."""
        return {
            "at": self._at,
            "run_id": self.run_id,
            "agent": self.agent,
            "position": self.position,
        }

    def _start(self, body: Any) -> Iterator[Event]:
        try:
            run_input = read(body.input, RunInput)
        except (ValueError, IndexError):  # The run fails at once, and says why.
            yield events.Started(**self._here())
            return
        state, held = run_input.checkpoint, run_input.task or run_input.checkpoint
        place = held.place if held else None
        self.agent = state.agent if state else run_input.agent
        files = [*filter(None, (each.file for each in run_input.artifacts)), *run_input.files]
        if run_input.input or files:
            self._input = UserMessage(text=run_input.input or "", files=files)
        self.position = place.position if place else []
        if not body.continued_execution_run_id:
            yield events.Started(
                **self._here(),
                input=run_input.input,
                files=files,
                task_id=place.task_id if place else None,
                mode=place.mode if place else None,
                resumed=state is not None,
                long_lived=(state or run_input).long_lived,
                priority=(held.origin if held else run_input).priority,
                message_id=run_input.input_id,
            )

    def _schedule(self, id: int, body: Any) -> Iterator[Event]:
        name = body.activity_type.name
        if name == CLAIM.name:
            self._open[id] = None
        elif name == TURN.name:
            turn = read(body.input, TurnInput)
            yield from self._switch(turn.caller.agent)
            yield from self._messages(turn)
            self._open[id] = thinking = events.TurnStarted(**self._here(), turn=turn.turn)
            self.streamed_turns.append(body.activity_id if turn.stream else None)
            yield thinking
        elif name == TOOL.name:
            call = read(body.input, ToolInput)
            self._open[id] = calling = events.ToolStarted(
                **self._here(),
                call_id=body.activity_id.split("-")[1],
                tool=call.tool,
                arguments=call.arguments | call.shown,
            )
            if not call.idempotent:
                self._at_most_once.add(id)
            yield calling
        elif name == FINISH_CALL.name:
            waited = read(body.input, FinishCallInput)
            self._finishing[id] = waited.call_id, waited.call.tool

    def _switch(self, agent: str) -> Iterator[Event]:
        before, self.agent = self.agent, agent
        if before != agent:
            yield events.HandedOff(**self._here(), from_agent=before)

    def _messages(self, turn: TurnInput) -> Iterator[Event]:
        for entry in turn.transcript.entries:
            if not isinstance(entry, UserMessage):
                continue
            # The model may be shown an input cut short, or followed by its artifacts.
            first = self._input
            if first and entry.text.startswith(first.text[:200]) and entry.files == first.files:
                self._input = None
            else:
                yield events.MessageRead(
                    **self._here(),
                    text=entry.text,
                    files=entry.files,
                    by=entry.by,
                    message_id=entry.message_id,
                )
        self._input = None

    def _complete(self, begun: Event | None, result: Any) -> Iterator[Event]:
        if isinstance(begun, events.TurnStarted):
            yield from self._turn(begun, read(result, TurnResult))
        elif isinstance(begun, events.ToolStarted):
            yield self._outcome(begun.call_id, begun.tool, read(result, ToolOutcome))
        elif holder := read(result, Claimed).waiting_for:
            yield events.Waiting(**self._here(), holder=holder)

    def _turn(self, begun: events.TurnStarted, result: TurnResult) -> Iterator[Event]:
        ended = events.TurnEnded(
            **self._here(),
            turn=begun.turn,
            model=result.model_called(),
            usage=result.usage,
            error=result.failure,
            cut=bool(result.usage.estimated_nanodollars),
            prompt=result.prompt,
            prompt_key=result.prompt_key,
        )
        for entry in result.entries:
            if isinstance(entry, AssistantMessage):
                ended.streamed, ended.cut = result.streamed, entry.cut
                ended.refused_files = list(entry.refused_files.values())
                ended.text, ended.calls = entry.text, entry.calls
            elif isinstance(entry, Summary):
                ended.text, ended.compacted = entry.text, True
        yield ended
        for step in result.steps:
            if step.result and step.result.is_error:
                yield self._tool_end(step.id, step.name, "invalid", step.result.text)

    def _lose(self, begun: Event | None, cause: str, status: str = "unknown") -> Iterator[Event]:
        if isinstance(begun, events.TurnStarted):
            yield events.TurnEnded(**self._here(), turn=begun.turn, error=cause)
        elif isinstance(begun, events.ToolStarted):
            yield self._tool_end(begun.call_id, begun.tool, status, cause)

    def _outcome(self, call_id: str, tool: str, outcome: ToolOutcome) -> Event:
        if deferred := outcome.deferred:
            return events.ToolDeferred(**self._here(), call_id=call_id, tool=tool, **dict(deferred))
        is_asking = outcome.ask or outcome.signed_ask
        status = "asking" if is_asking else outcome.status.replace("failed", "error")
        status = "invalid" if outcome.not_started else status
        ended = self._tool_end(call_id, tool, status, outcome.text)
        ended.files = outcome.files
        ended.artifacts = list(dict.fromkeys(each.name for each in outcome.artifacts))
        return ended

    def _tool_end(self, call_id: str, tool: str, status: Any, text: str) -> events.ToolEnded:
        return events.ToolEnded(
            **self._here(), call_id=call_id, tool=tool, status=status, text=text
        )
