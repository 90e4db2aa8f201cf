"""Another agent takes over the conversation."""

from dataclasses import dataclass

from batonpass.types.steps import HandOff
from batonpass.workflows.budget.component import Budgets
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.lifecycle.on_close import fire_on_close
from batonpass.workflows.steps.results import Results


@dataclass
class HandOffStep:
    execution: Execution
    budgets: Budgets
    results: Results

    async def __call__(self, step: HandOff) -> None:
        state = self.execution.state
        if step.agent != state.agent:
            await fire_on_close(self.execution, "handoff")
            state.profile = state.profile.unsure_of_hooks()
        said = f"\n\n{state.agent} says: {step.input}" if step.input else ""
        self.results.record(step, f"{step.agent} now has the conversation.{said}")
        state.agent = step.agent
        self.budgets.read_clock()
        self.budgets.rules.enter(step.agent)
