"""Taking a run up again under its id, from its latest execution and no other."""

import uuid

from temporalio.api.common.v1 import Memo, Payloads, SearchAttributes
from temporalio.api.enums.v1 import WorkflowIdReusePolicy
from temporalio.api.sdk.v1 import UserMetadata
from temporalio.api.workflowservice.v1 import StartWorkflowExecutionRequest
from temporalio.converter import encode_search_attributes
from temporalio.service import RPCError, RPCStatusCode

from batonpass.client.core.commands import build
from batonpass.client.core.connection import Connection
from batonpass.client.core.conversations import IfMovedOn, check_moved_on
from batonpass.client.core.launching import attributes_at_start
from batonpass.client.core.lookup import describe
from batonpass.client.core.records import (
    RETRY_OF,
    Record,
    converter_for,
    fetch,
    read,
)
from batonpass.client.core.workflow import text
from batonpass.client.recovery.salvage import Salvage
from batonpass.types import attributes
from batonpass.types.base import MAX_PAYLOAD_BYTES
from batonpass.types.budget import Budget
from batonpass.types.checkpoint import Checkpoint
from batonpass.types.errors import Refused
from batonpass.types.payloads import pack
from batonpass.types.result import Result
from batonpass.types.start import RunInput

_CALLER = "batonpass.retry_key"
_SERVERS_OWN = ("Temporal", "BuildIds", "BinaryChecksums")
"""Search attributes that a caller may not set."""


async def retry(
    client: Connection,
    run_id: str,
    *,
    model: str | None = None,
    budget: Budget | None = None,
    if_moved_on: IfMovedOn = "warn",
    execution: str | None = None,
    dry_run: bool = False,
) -> None:
    """Start a stopped run again or, with `dry_run`, only raise what that would raise.

    `execution` is the one that the caller believes to be the latest.
    """
    record = await fetch(client, run_id, execution)
    record.require_root("retry")
    if record.status in ("running", "continued_as_new"):
        raise Refused(f"Run {run_id} is running, so there is nothing to retry.")
    require_unfinished(record)
    state = await Salvage(client, wait=not dry_run).checkpoint(record)
    run_input = input_from(client, state, model=model, budget=budget)
    await check_moved_on(client.store, record, state, if_moved_on)
    if not dry_run:
        await _start_after(client, record, run_input)


def require_unfinished(record: Record) -> None:
    if record.status == "completed" and read(record.end.result, Result).status == "done":
        raise Refused(f"Run {record.run_id} has finished. To run part of it again, fork it.")


def input_from(
    client: Connection,
    state: Checkpoint,
    *,
    model: str | None,
    budget: Budget | None = None,
    message: str | None = None,
) -> RunInput:
    if not state.agent:
        raise Refused(f"The input of {state.origin.root_id} was not valid. Start a new run.")
    return build(
        RunInput,
        agent=state.first_agent,
        checkpoint=state,
        input=message,
        model_override=model,
        budget=budget or Budget(),
        private=client.store.keys is not None,
    )


async def _start_after(client: Connection, record: Record, run_input: RunInput) -> None:
    """Start the one execution that may follow `record`.

    Every caller sends the same request id, so the server starts it once, even if it has closed
    again before a slower caller arrives. The memo then says whose start it was.
    """
    key = uuid.uuid4().hex
    request = await _request(client, record, run_input, {RETRY_OF: record.execution, _CALLER: key})
    temporal = client.temporal
    if (await describe(temporal.get_workflow_handle(record.run_id))).run_id == record.execution:
        try:
            started = await temporal.workflow_service.start_workflow_execution(request, retry=True)
        except RPCError as error:
            if error.status != RPCStatusCode.ALREADY_EXISTS:
                raise
        else:
            handle = temporal.get_workflow_handle(record.run_id, run_id=started.run_id)
            if await (await describe(handle)).memo_value(_CALLER, None) == key:
                return
    raise Refused(f"Run {record.run_id} has already been retried.")


async def _request(
    client: Connection, record: Record, run_input: RunInput, memo: dict[str, str]
) -> StartWorkflowExecutionRequest:
    """The request is built by hand, because the SDK's client chooses its own request id."""
    assert run_input.checkpoint
    payload = pack(run_input)
    if len(payload.payload.data) > MAX_PAYLOAD_BYTES:
        raise Refused(f"The run's checkpoint is over {MAX_PAYLOAD_BYTES // 2**20} MiB.")
    earlier = record.start.search_attributes.indexed_fields.items()
    searchable = SearchAttributes(
        indexed_fields={name: value for name, value in earlier if not name.startswith(_SERVERS_OWN)}
    )
    if attributes.AGENT.name in searchable.indexed_fields:  # Then ours are registered.
        values = attributes_at_start(
            client, run_input.checkpoint.origin, run_input.checkpoint.agent
        )
        encode_search_attributes(values, searchable)
    converter = converter_for(client, record.run_id)
    input, summary, *notes = await converter.encode(
        [payload, text(run_input.agent), *memo.values()]
    )
    return StartWorkflowExecutionRequest(
        namespace=client.temporal.namespace,
        identity=client.temporal.identity,
        request_id=record.execution,
        workflow_id=record.run_id,
        workflow_id_reuse_policy=WorkflowIdReusePolicy.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE,
        workflow_type=record.start.workflow_type,
        task_queue=record.start.task_queue,
        priority=record.start.priority,
        input=Payloads(payloads=[input]),
        memo=Memo(fields=dict(zip(memo, notes, strict=True))),
        search_attributes=searchable,
        header=record.start.header,
        user_metadata=UserMetadata(summary=summary),
    )
