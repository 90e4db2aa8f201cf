"""Whether a run has ended, which Temporal can say without a worker."""

from typing import Any

from temporalio.client import WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from batonpass import Run

_GOING_ON = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)


async def is_open(run: Run[Any]) -> bool:
    try:
        return (await run.handle.describe()).status in _GOING_ON
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return False  # A child that has no workflow of its own
