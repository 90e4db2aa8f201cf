"""From a workflow's input, which may be anything, to an execution."""

from collections.abc import Sequence
from typing import Any

from pydantic_core import to_json
from temporalio import workflow

from batonpass.types.base import explain
from batonpass.types.checkpoint import Checkpoint, Origin
from batonpass.types.errors import Refused
from batonpass.types.start import RunInput
from batonpass.workflows.execution import Ending, Execution
from batonpass.workflows.lifecycle.rules import begin

EXPECTED = 'one JSON object, such as {"agent": "Triage", "input": "Hello"}'


def open_execution(arguments: Sequence[Any]) -> Execution:
    info = workflow.info()
    try:
        if len(arguments) != 1 or not isinstance(arguments[0], dict):
            raise Refused(f"expected {EXPECTED}")
        given = RunInput.model_validate_json(to_json(arguments[0]))
        if given.task and not info.parent:
            raise Refused("task: only a parent run may set it")
        if info.continued_run_id and info.attempt == 1 and given.checkpoint:
            return Execution(given.checkpoint)
        # The runs of a cron workflow share their first run id, but must share no key.
        lineage = info.original_execution_run_id if info.cron_schedule else None
        return Execution(begin(given, info.workflow_id, lineage or info.first_execution_run_id))
    except Exception as error:
        # An execution that has already failed, so that queries and signals still have one.
        origin = Origin(root_id=info.workflow_id, lineage="")
        run = Execution(Checkpoint(origin=origin, agent="", first_agent=""))
        cause = str(error) if isinstance(error, Refused) else explain(error)
        run.stop(Ending("failed", f"The run's input is not valid: {cause}"))
        return run
