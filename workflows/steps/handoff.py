"""Another agent takes over the conversation."""

from batonpass.types.steps import HandOff
from batonpass.workflows.ending import fire_on_close
from batonpass.workflows.execution import Execution
from batonpass.workflows.steps.outcome import conclude


async def hand_off(run: Execution, step: HandOff) -> None:
    if step.agent != run.state.agent:
        await fire_on_close(run, "handoff")
        run.state.profile = run.state.profile.unsure_of_hooks()
    conclude(run, step, f"{step.agent} now has the conversation.")
    run.state.agent = step.agent
    run.read_clock()
    run.ledger.enter(step.agent)
