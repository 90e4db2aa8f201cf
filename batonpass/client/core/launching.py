"""Starting an execution, for a new run or for one that goes on from a checkpoint."""

from functools import partial

from temporalio.common import SearchAttributePair, TypedSearchAttributes, WorkflowIDReusePolicy
from temporalio.service import RPCError, RPCStatusCode

from batonpass.client.core import ids
from batonpass.client.core.connection import Connection
from batonpass.client.core.workflow import MAX_ID_BYTES, origin_of, text
from batonpass.store.fairness import priority_of
from batonpass.types import attributes
from batonpass.types.base import MAX_PAYLOAD_BYTES
from batonpass.types.checkpoint import Origin
from batonpass.types.errors import Refused
from batonpass.types.payloads import pack
from batonpass.types.start import WORKFLOW, RunInput

MAX_INPUT_BYTES = MAX_PAYLOAD_BYTES // 2


def attributes_at_start(client: Connection, origin: Origin, agent: str) -> TypedSearchAttributes:
    """A root's search attributes. With keys, its group and its label are keyed digests."""
    keys = client.store.keys
    # A checkpoint may be from before there was a key, or from a place that had one.
    values = attributes.at_start(origin.model_copy(update={"private": keys is not None}), agent)
    if keys is None:
        return values
    private = [key for key in attributes.PRIVATE if values.get(key)]
    return values.updated(*(SearchAttributePair(k, keys.keyed(values[k])[0]) for k in private))


async def launch(
    client: Connection,
    id: str,
    run_input: RunInput,
    reuse: WorkflowIDReusePolicy,
    task_queue: str | None = None,
) -> str:
    """Start an execution, and give its Temporal run id."""
    try:
        payload = pack(run_input)
    except ValueError as error:
        raise Refused(f"The run's input cannot be written as JSON: {error}") from None
    if len(ids.checked(id).encode()) > MAX_ID_BYTES:
        raise Refused(f"A run's id has at most {MAX_ID_BYTES} bytes.")
    if len(payload.payload.data) > (MAX_PAYLOAD_BYTES if run_input.checkpoint else MAX_INPUT_BYTES):
        raise Refused(f"A run's input and artifacts take at most {MAX_INPUT_BYTES // 2**20} MiB.")
    origin = run_input.checkpoint.origin if run_input.checkpoint else origin_of(run_input, id, "")
    searchable = attributes_at_start(
        client, origin.model_copy(update={"root_id": id}), run_input.agent
    )
    start = partial(
        client.temporal.start_workflow,
        WORKFLOW,
        payload,
        id=id,
        task_queue=task_queue or client.task_queue,
        id_reuse_policy=reuse,
        priority=priority_of(origin, client.store.keys),
        static_summary=text(run_input.agent),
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
