"""Starting an execution, for a new run or for one that goes on from a checkpoint."""

from functools import partial
from typing import TYPE_CHECKING

from temporalio.common import WorkflowIDReusePolicy
from temporalio.service import RPCError, RPCStatusCode

from batonpass.client import ids
from batonpass.types import attributes
from batonpass.types.base import MAX_PAYLOAD_BYTES
from batonpass.types.errors import Refused
from batonpass.types.payloads import pack
from batonpass.types.start import WORKFLOW, RunInput
from batonpass.workflows.children.rules import MAX_ID_BYTES
from batonpass.workflows.lifecycle.rules import origin_of
from batonpass.workflows.ui.markdown import text

if TYPE_CHECKING:
    from batonpass.client.client import Client

MAX_INPUT_BYTES = MAX_PAYLOAD_BYTES // 2


async def launch(
    client: "Client",
    id: str,
    given: RunInput,
    reuse: WorkflowIDReusePolicy,
    task_queue: str | None = None,
) -> str:
    """Start an execution, and give its Temporal run id."""
    try:
        payload = pack(given)
    except ValueError as error:
        raise Refused(f"The run's input cannot be written as JSON: {error}") from None
    if len(ids.checked(id).encode()) > MAX_ID_BYTES:
        raise Refused(f"A run's id has at most {MAX_ID_BYTES} bytes.")
    if len(payload.payload.data) > (MAX_PAYLOAD_BYTES if given.checkpoint else MAX_INPUT_BYTES):
        raise Refused(f"A run's input and artifacts take at most {MAX_INPUT_BYTES // 2**20} MiB.")
    origin = given.checkpoint.origin if given.checkpoint else origin_of(given, id, "")
    searchable = attributes.at_start(origin.model_copy(update={"root_id": id}), given.agent)
    start = partial(
        client.temporal.start_workflow,
        WORKFLOW,
        payload,
        id=id,
        task_queue=task_queue or client.task_queue,
        id_reuse_policy=reuse,
        static_summary=text(given.agent),
    )
    try:
        handle = await start(search_attributes=searchable)
    except RPCError as error:
        invalid = error.status == RPCStatusCode.INVALID_ARGUMENT
        if not (invalid and "search attribute" in error.message.lower()):
            raise
        # Before the first worker has registered them, the run sets them itself, later.
        handle = await start()
    return handle.result_run_id or ""
