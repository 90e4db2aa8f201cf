"""Calling an agent from a user's own workflow."""

from typing import Any

from temporalio import workflow
from temporalio.common import RawValue

from batonpass.types.payloads import pack, unpack
from batonpass.types.result import Result
from batonpass.types.start import WORKFLOW, RunInput


async def run_agent(
    agent: str, input: str, *, id: str | None = None, task_queue: str | None = None, **fields: Any
) -> Result:
    """Run an agent as a child of the calling workflow. Its requests are answered at its own id.

    `fields` are those of the run's input, such as `metadata` and `budget`.
    """
    raw: RawValue = await workflow.execute_child_workflow(
        WORKFLOW,
        pack(RunInput(agent=agent, input=input, **fields)),
        id=id or str(workflow.uuid4()),
        task_queue=task_queue,
        result_type=RawValue,
        parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
    )
    return unpack(raw, Result)
