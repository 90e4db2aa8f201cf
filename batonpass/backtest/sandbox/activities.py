"""The activities of a trial. The workflow is the usual one, and these are all that it can reach.

A turn calls the real model. Its steps are then settled from the record, so none of them asks a
person, waits for a job or leaves this task queue. The real tool activity is reached only for the
tools that are named as live. Activities that would notify, audit or save do nothing.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from temporalio import activity

from batonpass.activities import lifecycle
from batonpass.activities.attempts import Attempt
from batonpass.activities.registration import define
from batonpass.activities.runtime import Runtime
from batonpass.activities.steps import apply_edit
from batonpass.activities.tool import call_tool, prepare
from batonpass.activities.tool_files import outcome_of, with_files_stored
from batonpass.activities.turn import take_turn
from batonpass.agents.base_tool import ToolError
from batonpass.agents.invoke import invoke
from batonpass.backtest.original.turns import Action, RecordedAction, actions_in
from batonpass.backtest.sandbox import timing
from batonpass.backtest.sandbox.state import Spending, TrialState
from batonpass.backtest.sandbox.store import ScratchStore
from batonpass.types import activities as names
from batonpass.types.activities import (
    Activity,
    Checked,
    CheckInput,
    Claimed,
    ClaimInput,
    EditInput,
    In,
    Out,
)
from batonpass.types.base import explain
from batonpass.types.caller import Caller
from batonpass.types.payloads import pack
from batonpass.types.steps import CallTool, Finish, Step
from batonpass.types.tool_calls import ToolInput, ToolOutcome
from batonpass.types.turns import TurnInput, TurnResult

STOPPED = "the backtest stops here"
IDLE: tuple[Activity[Any, Any], ...] = (
    names.NOTIFY, names.CLOSE, names.WRITE_AUDIT, names.SAVE, names.RECHECK, names.STOP_CHILDREN,
)  # fmt: skip


@dataclass
class TrialActivities:
    store: ScratchStore
    live: Collection[str]
    stand_ins: Mapping[str, Callable[..., Any]]
    spending: Spending
    trials: dict[str, TrialState] = field(default_factory=dict)
    """Those that are running, by the id of their root."""

    def all(self, runtime: Runtime) -> list[Callable[..., Any]]:
        return [
            define(runtime, names.TURN, self._turn),
            define(runtime, names.TOOL, self._tool),
            define(runtime, names.CLAIM, self._claim),
            define(runtime, names.CHECK, _accept_answer),
            define(runtime, names.APPLY_EDIT, apply_edit),
            define(runtime, names.DESCRIBE, lifecycle.describe),
            define(runtime, names.STORE_TRANSCRIPT, lifecycle.store_transcript),
            *(_doing_nothing(runtime, kind) for kind in IDLE),
        ]

    async def _turn(self, runtime: Runtime, turn: TurnInput, attempt: Attempt) -> TurnResult:
        caller, trial = turn.caller, self._trial(turn.caller)
        run_id, branch = caller.run_id, trial.branches[caller.run_id]
        if self.spending.is_used_up:
            trial.ran_out_of_money = True
        if trial.ran_out_of_money or trial.is_stopped(run_id):
            return TurnResult(failure=STOPPED)
        if branch.turn != turn.turn:
            branch.summaries = 0
        branch.turn, branch.has_answered = turn.turn, False
        turn.capped |= self.spending.max_cost is not None

        result = await take_turn(runtime, turn, attempt)
        trial.usage += result.usage
        self.spending.usage += result.usage
        if result.failure or not result.prompt:
            branch.summaries += 1
            return result
        trial.first_turns.setdefault(caller.agent, result)
        for action in list(actions_in(run_id, caller.agent, turn.turn, result)):
            record = self.settle(trial, action)
            if record and record.decision and record.decision.ok and record.decision.edited:
                edit = EditInput(caller=caller, tool=record.made.tool, arguments={})
                edit.arguments = record.decision.arguments
                edited = (await apply_edit(runtime, edit, attempt)).step
                edited.id, edited.ask, edited.decisions = action.step.id, None, [record.decision]
                result.steps[result.steps.index(action.step)] = edited
        if run_id in trial.stops:
            await timing.wait_for_parent(trial, run_id)
            result.failure = STOPPED
        else:
            await self._after_turn(trial, turn, result)
        return result

    def settle(self, trial: TrialState, action: Action) -> RecordedAction | None:
        """Let a step go on with no approval or task queue. With no result, stop its branch."""
        step, made, record = action.step, action.made, trial.comparison.match(action)
        step.ask, step.decisions = None, []
        if isinstance(step, CallTool):
            step.task_queue, step.deferred, step.in_flight = None, None, False
            trial.branches[made.run_id].records[step.id] = record
            if record and record.told and not record.outcomes:
                step.result = record.told  # It was rejected, which no budget is charged for.
            is_live = step.name in self.live and not made.needs_approval
            can_go_on = bool(record) or is_live or step.name in self.stand_ins
        else:
            can_go_on = not made.needs_approval or _decide(step, record)
        if not can_go_on:
            trial.stops.setdefault(made.run_id, f"The record has no result for {made.tool}")
        return record

    async def _after_turn(self, trial: TrialState, turn: TurnInput, result: TurnResult) -> None:
        run_id = turn.caller.run_id
        branch = trial.branches[run_id]
        finishes = [step for step in result.steps if isinstance(step, Finish)]
        await timing.wait_for_tasks(trial, run_id, turn.turn)
        branch.pace.advance(is_answer=not any(step.id for step in result.steps))
        branch.has_answered = bool(finishes)
        if run_id == trial.original.id:
            trial.answers += (step.output for step in finishes)
        # Sent before the turn ends, so that the very next turn reads them.
        for message in branch.take_messages() if branch.has_messages_due else ():
            await activity.client().get_workflow_handle(run_id).signal("send", pack(message))
        if branch.has_answered:
            await timing.wait_for_parent(trial, run_id)

    async def _tool(self, runtime: Runtime, call: ToolInput, attempt: Attempt) -> ToolOutcome:
        trial, run_id = self._trial(call.caller), call.caller.run_id
        record = trial.branches[run_id].records.get(activity.info().activity_id.split("-")[1])
        if record and (recorded := record.outcome):
            return recorded
        if call.tool in self.stand_ins:
            return await _stand_in(runtime, call, attempt, self.stand_ins[call.tool])
        if call.tool in self.live:
            outcome = await call_tool(runtime, call, attempt)
            if not (outcome.ask or outcome.signed_ask or outcome.deferred):
                return outcome
            cause = f"{call.tool} would have waited for a person or a job"
        else:
            await timing.wait_for_parent(trial, run_id)
            cause = f"The original never had a result of {call.tool}"
        trial.stops.setdefault(run_id, cause)
        return ToolOutcome(status="failed", text=STOPPED)

    async def _claim(self, runtime: Runtime, asked: ClaimInput, attempt: Attempt) -> Claimed:
        """The conversation as the original found it, whatever has been said in it since."""
        run_id = asked.holder.run_id
        described = await activity.client().get_workflow_handle(run_id).describe()
        original = self.trials[described.root_id or run_id].original
        entries, agent = original.conversation(run_id, asked.conversation)
        self.store.earlier[run_id] = entries
        return Claimed(length=len(entries), agent=agent if agent in runtime.agents else None)

    def _trial(self, caller: Caller) -> TrialState:
        return self.trials[caller.root_id or caller.run_id]


def _decide(step: Step, record: RecordedAction | None) -> bool:
    """Give a call of another agent the answer that the original's had. False if there is none."""
    if not record or not record.made.needs_approval:
        return bool(record)
    if record.decision and not record.decision.ok:
        step.result = record.told
        return bool(record.told)
    return bool(record.decision)


async def _stand_in(
    runtime: Runtime, call: ToolInput, attempt: Attempt, function: Callable[..., Any]
) -> ToolOutcome:
    ready = await prepare(runtime, call, attempt)
    try:
        result = await invoke(function, **ready.tool.resolve(call.arguments, call.shown)[0])
        outcome = outcome_of(result, ready.ctx.artifacts, was_replaced=False)
    except ToolError as error:
        return ToolOutcome(status="error", text=str(error))
    except Exception as error:
        return ToolOutcome(status="failed", text=f"its stand-in raised {explain(error)}")
    return await with_files_stored(runtime.store, outcome)


async def _accept_answer(runtime: Runtime, asked: CheckInput, attempt: Attempt) -> Checked:
    """Accept any answer. A trial gets only the recorded ones, to requests for more budget."""
    return Checked(answer=asked.answer)


def _doing_nothing(runtime: Runtime, kind: Activity[In, Out]) -> Callable[..., Any]:
    async def work(runtime: Runtime, asked: In, attempt: Attempt) -> Out:
        return kind.gives()

    return define(runtime, kind, work)
