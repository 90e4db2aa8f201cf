"""From a workflow's input, which may be anything, to the checkpoint that it starts from."""

from collections.abc import Sequence
from typing import Any

from pydantic_core import to_json
from temporalio import workflow

from batonpass.types.base import explain
from batonpass.types.checkpoint import Checkpoint, Origin
from batonpass.types.errors import Refused
from batonpass.types.start import RunInput
from batonpass.workflows.kernel.ending import Ending
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.lifecycle.rules import begin

EXPECTED = 'one JSON object, such as {"agent": "Triage", "input": "Hello"}'


def open_execution(arguments: Sequence[Any]) -> Execution:
    info = workflow.info()
    if len(arguments) != 1 or not isinstance(arguments[0], dict):
        raise Refused(f"expected {EXPECTED}")
    start = RunInput.model_validate_json(to_json(arguments[0]))
    if start.task and not info.parent:
        raise Refused("task: only a parent run may set it")
    if info.continued_run_id and info.attempt == 1 and start.checkpoint:
        return Execution(start.checkpoint)
    # The runs of a cron workflow share their first run id, but must share no key.
    lineage = info.original_execution_run_id if info.cron_schedule else None
    return Execution(begin(start, info.workflow_id, lineage or info.first_execution_run_id))


def failed_execution(error: Exception) -> Execution:
    """Stands in where the input is not valid, so that queries and signals still get a reply."""
    origin = Origin(root_id=workflow.info().workflow_id, lineage="")
    execution = Execution(Checkpoint(origin=origin, agent="", first_agent=""))
    cause = str(error) if isinstance(error, Refused) else explain(error)
    execution.stop(Ending("failed", f"The run's input is not valid: {cause}"))
    return execution
