"""Calling an agent from a user's own workflow."""

from collections.abc import Mapping
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from batonpass.types.artifacts import Artifact
from batonpass.types.base import explain
from batonpass.types.files import Attachment, File
from batonpass.types.payloads import pack, unpack
from batonpass.types.result import Result
from batonpass.types.start import WORKFLOW, RunInput
from batonpass.workflows.ui.markdown import text


async def run_agent(
    agent: str, input: str, *, id: str | None = None, task_queue: str | None = None, **fields: Any
) -> Result:
    """Run an agent as a child of the calling workflow. Its requests are answered at its own id.

    `fields` are those of the run's input, such as `metadata`, `files` and `budget`. If the
    run fails, this raises Temporal's `ChildWorkflowError`.
    """
    try:
        if isinstance(artifacts := fields.get("artifacts"), Mapping):
            fields["artifacts"] = [Artifact.of(*each) for each in artifacts.items()]
        if files := fields.get("files"):
            # A workflow cannot reach the store, so the bytes of a `File` travel in the input.
            fields["files"] = [Attachment.of(f) if isinstance(f, File) else f for f in files]
        payload = pack(RunInput(agent=agent, input=input, **fields))
    except ValueError as error:
        # Any other kind of exception would fail the caller's workflow task for ever.
        cause = f"The run cannot start: {explain(error)}"
        raise ApplicationError(cause, type="Refused", non_retryable=True) from None
    raw: RawValue = await workflow.execute_child_workflow(
        WORKFLOW,
        payload,
        id=id or str(workflow.uuid4()),
        task_queue=task_queue,
        result_type=RawValue,
        parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
        static_summary=text(agent),
    )
    return unpack(raw, Result)
