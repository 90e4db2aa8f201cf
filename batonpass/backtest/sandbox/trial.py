"""Runs one trial in the sandbox, from its start to its end."""

import asyncio
from typing import Any

from temporalio.common import WorkflowIDReusePolicy

from batonpass.backtest.comparison import Comparison
from batonpass.backtest.original.run import Original
from batonpass.backtest.original.turns import actions_in
from batonpass.backtest.results import Conduct
from batonpass.backtest.sandbox.activities import TrialActivities
from batonpass.backtest.sandbox.state import TrialState
from batonpass.client.client import Client
from batonpass.client.core.launching import launch
from batonpass.client.run import Run
from batonpass.types.budget import BUDGET_REQUEST
from batonpass.types.control import InboxMessage
from batonpass.types.errors import BatonpassError, RunFailed
from batonpass.types.payloads import pack
from batonpass.types.requests import Answer, Decision, Request
from batonpass.types.start import RunInput
from batonpass.types.turns import TurnResult
from batonpass.workflows.lifecycle.rules import begin, family

ATTENTIVE_SECONDS, RELAXED_SECONDS = 0.05, 3
"""How often a trial is polled: often if it may wait for a message or an answer, else seldom."""


async def run_trial(
    client: Client, activities: TrialActivities, original: Original
) -> tuple[TrialState, Conduct]:
    """Run a trial under the original's id, so that its children's ids and its context match."""
    trial = TrialState(original, Comparison(original.actions, activities.live))
    activities.trials[original.id] = trial
    start = _input(trial, activities)
    await launch(client, original.id, start, WorkflowIDReusePolicy.ALLOW_DUPLICATE)
    ending = await _attend(client.get(original.id), trial)
    # Not in a `finally`: after an interruption, its activities need this until the worker stops.
    del activities.trials[original.id]
    for run_id in trial.branches:
        activities.store.earlier.pop(run_id, None)
    if trial.stops:
        ending = {"status": "stopped", "reason": next(iter(trial.stops.values()))}
    calls = trial.comparison.calls
    return trial, Conduct(**ending, answers=trial.answers, calls=calls, usage=trial.usage)


def _input(trial: TrialState, activities: TrialActivities) -> RunInput:
    id, start = trial.original.id, trial.original.start.input.model_copy(deep=True)
    if root := start.checkpoint:
        tasks = (task for state in family(root) for task in state.tasks)
        for run_id, state in [(id, root), *((task.run_id, task.checkpoint) for task in tasks)]:
            if state:
                open_steps = TurnResult(steps=state.steps)
                for action in list(actions_in(run_id, state.agent, state.turn, open_steps)):
                    activities.settle(trial, action)
    if trial.branches[id].has_messages_due:
        # The original's first turn read these, and a signal would come too late for that.
        state = begin(start, id, "")
        messages = trial.branches[id].take_messages()
        state.inbox += (InboxMessage(text=m.text, files=m.files, by=m.by) for m in messages)
        return RunInput(agent=start.agent, checkpoint=state)
    return start


async def _attend(run: Run[Any], trial: TrialState) -> dict[str, Any]:
    """Wait for the run's end, and meanwhile do what its callers did."""
    root = trial.original.root
    decisions = [
        each
        for each in root.approvals.decisions
        if each.request.tool == BUDGET_REQUEST and each.how != "dropped"
    ]
    pause = ATTENTIVE_SECONDS if root.long_lived or decisions else RELAXED_SECONDS
    ending = asyncio.create_task(run.result())
    try:
        while not (await asyncio.wait([ending], timeout=pause))[0]:
            try:
                await _look(run, trial, decisions)
            except BatonpassError:
                continue  # It has just ended, or is too busy to reply.
        result = ending.result()
    except RunFailed as failure:
        return {"status": "failed", "reason": str(failure)}
    finally:
        ending.cancel()
    return {"status": result.status, "output": result.output, "reason": result.reason}


async def _look(run: Run[Any], trial: TrialState, decisions: list[Decision]) -> None:
    status, branch = await run.status(), trial.branches[run.id]
    for request in status.pending:
        await run.handle.execute_update("answer", pack(_answer(request, decisions)))
    if status.state == "idle" and not any(t.status in ("queued", "running") for t in status.tasks):
        if not branch.unsent:
            await run.close()
        for message in branch.take_messages() if branch.unsent else ():
            await run.handle.signal("send", pack(message))


def _answer(request: Request, decisions: list[Decision]) -> Answer:
    """A request for more budget gets what the original's got, and otherwise a no."""
    for decision in decisions:
        asked = decision.request
        if (asked.run_id, asked.arguments) == (request.run_id, request.arguments):
            edits = decision.arguments if decision.ok and decision.edited else None
            return Answer(id=request.id, ok=decision.ok, arguments=edits)
    return Answer(id=request.id, ok=False, reason="the record has no answer to this request")
