"""Each turn of a past run, with its calls and what came of them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from batonpass.agents.values import same
from batonpass.backtest.original.histories import Histories
from batonpass.backtest.original.start import Start
from batonpass.backtest.results import CallMade
from batonpass.client.core.records import Record, attributes_of, kind_of, read
from batonpass.client.events.reader import time_of
from batonpass.types.activities import FINISH_CALL, TOOL, TURN
from batonpass.types.messages import AssistantMessage
from batonpass.types.requests import Decision
from batonpass.types.steps import CallTool, HandOff, RunTasks, Step, StepResult
from batonpass.types.tool_calls import FinishCallInput, ToolInput, ToolOutcome
from batonpass.types.turns import TurnInput, TurnResult


@dataclass(eq=False)
class Action:
    """A valid call of a tool or of another agent, in the original or in a trial."""

    made: CallMade
    step: Step
    written: str
    """Its arguments as the model wrote them."""


@dataclass(eq=False)
class RecordedAction(Action):
    is_ahead: bool = True
    """Whether it comes after the trial's starting point, so that the trial should make it too."""
    outcomes: list[ToolOutcome] = field(default_factory=list)
    """One for each time that its tool returned, which may have been to ask or to defer."""
    was_edited: bool = False
    told: StepResult | None = None
    """What the model was told in the end."""
    decision: Decision | None = None
    """How its approval ended, if it calls another agent."""

    @property
    def outcome(self) -> ToolOutcome | None:
        """The call's final outcome, after any answers and deliveries. None if it never ended."""
        artifacts = [artifact for each in self.outcomes for artifact in each.artifacts]
        last, told = self.outcomes[-1] if self.outcomes else None, self.told
        if last and not (last.ask or last.signed_ask or last.deferred):
            # The tool's own text is better than the model's, which may have been cut short.
            ends = ("failed", "ok", "error") if told is None else ("ok", "error")
            if last.status in ends and not (told and self.was_edited):
                return last.model_copy(update={"artifacts": artifacts})
        if told is None:
            return None
        return ToolOutcome(
            status="error" if told.is_error else "ok",
            text=told.text,
            files=told.files,
            artifacts=artifacts,
        )


@dataclass
class RecordedTurn:
    run_id: str
    agent: str
    number: int
    result: TurnResult
    is_ahead: bool


def actions_in(run_id: str, agent: str, turn: int, result: TurnResult) -> Iterator[Action]:
    replies = (each for each in result.entries if isinstance(each, AssistantMessage))
    written = {call.id: call.arguments for reply in replies for call in reply.calls}
    for step in result.steps:
        if isinstance(step, CallTool | RunTasks | HandOff) and step.result is None:
            made = CallMade(
                agent=agent,
                run_id=run_id,
                turn=turn,
                tool=step.name,
                arguments=step.arguments,
                needs_approval=any(
                    each and each.kind == "approval"
                    for each in (step.ask, *(decision.request for decision in step.decisions))
                ),
            )
            yield Action(made, step, written.get(step.id, ""))


class TurnReader:
    """Reads all of a run's executions. What a retry did again replaces what was done before."""

    def __init__(self, histories: Histories, start: Start) -> None:
        self._start = start
        self.turns: list[RecordedTurn] = []
        self._actions: dict[str, dict[str, RecordedAction]] = {}
        """By run id, and then by the call's id."""
        for run_id, state in start.states.items():
            self._add(run_id, state.agent, state.turn, TurnResult(steps=state.steps), True)
        for record in histories.records:
            self._read(record)
        for run_id, actions in self._actions.items():
            for id, told in _results(histories, run_id).items():
                if id in actions:
                    actions[id].told = told
        self.actions = [each for actions in self._actions.values() for each in actions.values()]
        decisions = list(histories.states[histories.id].approvals.decisions)
        for action in self.actions:
            if action.made.needs_approval and not isinstance(action.step, CallTool):
                action.decision = _take_decision(action, decisions)

    def _read(self, record: Record) -> None:
        scheduled = {}
        for event in record.events:
            kind, body = kind_of(event), attributes_of(event)
            if kind == "activity_task_scheduled":
                scheduled[event.event_id] = body, time_of(event)
            elif kind == "activity_task_completed":
                begun, at = scheduled.pop(body.scheduled_event_id)
                if (name := begun.activity_type.name) == TURN.name:
                    turn = read(begun.input, TurnInput)
                    self._turn(record.run_id, turn, read(body.result, TurnResult), at)
                elif name == TOOL.name:
                    id, call = begun.activity_id.split("-")[1], read(begun.input, ToolInput)
                    self._outcome(record.run_id, id, call, read(body.result, ToolOutcome))
                elif name == FINISH_CALL.name:
                    waited, outcome = read(begun.input, FinishCallInput), body.result
                    self._outcome(
                        record.run_id, waited.call_id, waited.call, read(outcome, ToolOutcome)
                    )

    def _turn(self, run_id: str, turn: TurnInput, result: TurnResult, at: datetime) -> None:
        agent, is_ahead = turn.caller.agent, self._start.is_ahead(run_id, turn.turn, at)
        self.turns.append(RecordedTurn(run_id, agent, turn.turn, result, is_ahead))
        actions = self._actions.get(run_id, {})
        while actions and actions[next(reversed(actions))].made.turn >= turn.turn:
            actions.popitem()
        self._add(run_id, agent, turn.turn, result, is_ahead)

    def _add(self, run_id: str, agent: str, turn: int, result: TurnResult, is_ahead: bool) -> None:
        actions = self._actions.setdefault(run_id, {})
        for action in actions_in(run_id, agent, turn, result):
            step = action.step.model_copy(deep=True)
            actions[step.id] = RecordedAction(action.made, step, action.written, is_ahead)

    def _outcome(self, run_id: str, id: str, call: ToolInput, outcome: ToolOutcome) -> None:
        if action := self._actions.get(run_id, {}).get(id):
            action.outcomes.append(outcome)
            action.was_edited = any(decision.edited for decision in call.decisions)
            # A deploy may have added the approval after the model made the call.
            action.made.needs_approval |= any(d.request.kind == "approval" for d in call.decisions)


def _results(histories: Histories, run_id: str) -> dict[str, StepResult]:
    """By the call's id, what the agent was told or was about to be told."""
    results: dict[str, StepResult] = {}
    for entry in histories.transcript(run_id).values():
        if entry.role == "assistant":
            for call in entry.calls:  # An earlier run of the conversation had the same ids.
                results.pop(call.id, None)
        elif entry.role == "tool":
            told = StepResult(text=entry.text, is_error=entry.is_error, files=entry.files)
            results[entry.call_id] = told
    steps = histories.states[run_id].steps if run_id in histories.states else []
    return results | {step.id: step.result for step in steps if step.result}


def _take_decision(action: Action, decisions: list[Decision]) -> Decision | None:
    """The decision that settled a call. An approver's edit leads to a second request."""
    first, arguments = None, action.step.arguments | action.step.shown
    for decision in list(decisions):
        request = decision.request
        is_its_own = (request.run_id, request.tool) == (action.made.run_id, action.made.tool)
        if is_its_own and same(request.arguments, arguments):
            decisions.remove(decision)
            first, arguments = first or request, decision.arguments
            if decision.ok or not (decision.edited or decision.how == "dropped"):
                return decision.model_copy(update={"request": first})
    return None
