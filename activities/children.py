"""After Temporal's Reset: cancel the children that the execution before the reset left running."""

from temporalio import activity
from temporalio.service import RPCError, RPCStatusCode

from batonpass.activities.attempts import Attempt
from batonpass.activities.runtime import Runtime
from batonpass.types import attributes
from batonpass.types.activities import Nothing, StopChildrenInput


async def stop_children(runtime: Runtime, asked: StopChildrenInput, attempt: Attempt) -> Nothing:
    """A reset execution starts no child, so each open child of this workflow id is an old one."""
    client, own_id = activity.client(), activity.info().workflow_id
    root = attributes.keyword(asked.root_id).replace("'", "\\'")
    query = f"{attributes.ROOT.name} = '{root}' AND ExecutionStatus = 'Running'"
    async for listed in client.list_workflows(query):
        if listed.parent_id != own_id:
            continue
        try:
            await client.get_workflow_handle(listed.id).cancel(reason="its parent was reset")
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:  # It has just closed.
                raise
    return Nothing()
