"""A model that says what the original's did."""

from collections.abc import Mapping

from batonpass.agents.model import ModelReply, ModelRequest
from batonpass.backtest.sandbox.state import TrialState
from batonpass.types.errors import ModelError
from batonpass.types.messages import AssistantMessage, Summary
from batonpass.types.steps import Finish
from batonpass.types.turns import TurnResult

RECORDED = "recorded"


class RecordedModel:
    name = "recorded:replies"

    def __init__(self, trials: Mapping[str, TrialState]) -> None:
        self._trials = trials

    async def complete(self, request: ModelRequest) -> ModelReply:
        trial, run_id = self._trials[request.context.root_id], request.context.run_id
        branch = trial.branches[run_id]
        results = [
            turn.result
            for turn in trial.original.turns
            if (turn.run_id, turn.number, turn.agent) == (run_id, branch.turn, request.agent)
        ]
        # A turn may have begun with summaries. Of several replies, the run went on from the last.
        summaries = [each for each in results if _begins_with(each, Summary)][branch.summaries :]
        replies = [each for each in results if _begins_with(each, AssistantMessage)][-1:]
        if not (summaries or replies):
            raise ModelError(f"The record has no reply of {request.agent} in turn {branch.turn}.")
        result = (summaries or replies)[0]
        said = result.entries[0]
        was_cut = any(isinstance(s, Finish) and s.status == "incomplete" for s in result.steps)
        return ModelReply(
            text=said.text,
            calls=said.calls if isinstance(said, AssistantMessage) else (),
            usage=result.usage,
            stop="length" if was_cut else "end",
        )


def _begins_with(result: TurnResult, kind: type) -> bool:
    return bool(result.entries) and isinstance(result.entries[0], kind)
