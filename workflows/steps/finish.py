"""The agent has its answer."""

from batonpass.types.steps import Finish
from batonpass.workflows.execution import Execution
from batonpass.workflows.steps.outcome import conclude


async def finish(run: Execution, step: Finish) -> None:
    if error := run.shelf.missing(step.artifacts or []):
        return step.fail(error)
    conclude(run, step, "Returned to the delegator.")
    run.state.finish, run.state.output = step, step.output
