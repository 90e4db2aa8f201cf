"""The agent has its answer."""

from dataclasses import dataclass

from batonpass.types.checkpoint import Checkpoint
from batonpass.types.steps import Finish
from batonpass.workflows.steps.results import Results


@dataclass
class FinishStep:
    state: Checkpoint
    results: Results

    async def __call__(self, step: Finish) -> None:
        if error := self.results.artifacts.missing(step.artifacts or []):
            return step.fail(error)
        self.results.record(step, "Returned to the delegator.")
        self.state.finish, self.state.output = step, step.output
