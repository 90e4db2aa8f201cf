"""Temporal's Reset, as the button in its UI does it."""

import uuid

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest


async def reset_points(client, id):
    """Each place to which the latest execution can be reset, oldest first."""
    handle = client.temporal.get_workflow_handle(id)
    execution = (await handle.describe()).run_id
    history = await client.temporal.get_workflow_handle(id, run_id=execution).fetch_history()
    done = "workflow_task_completed_event_attributes"
    return [(id, execution, event.event_id) for event in history.events if event.HasField(done)]


async def reset(client, point, request_id=None):
    """The Temporal run id of the new execution. With a `request_id`, it is safe to try again."""
    id, execution, event_id = point
    reply = await client.temporal.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace=client.temporal.namespace,
            workflow_execution=WorkflowExecution(workflow_id=id, run_id=execution),
            workflow_task_finish_event_id=event_id,
            reason="a test",
            request_id=request_id or str(uuid.uuid4()),
        ),
        retry=True,
    )
    return reply.run_id
