"""Waiting for a run's result, or for the reason why it has none."""

import logging
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json
from temporalio.client import WorkflowFailureError
from temporalio.exceptions import CancelledError, TerminatedError

from batonpass.client.core import keys
from batonpass.client.core.connection import Connection
from batonpass.client.core.executions import backwards
from batonpass.client.core.lookup import Handle, found
from batonpass.client.core.records import attributes_of, cancel_reason, fetch, kind_of
from batonpass.client.core.replayer import state_of
from batonpass.client.core.workflow import result_of
from batonpass.store.files import readable
from batonpass.types.base import explain
from batonpass.types.errors import BatonpassError, RunFailed
from batonpass.types.payloads import unpack
from batonpass.types.result import Result

logger = logging.getLogger("batonpass")


async def result_of_run(client: Connection, handle: Handle, output_type: Any) -> Result[Any]:
    """Raises `RunFailed` if the run failed, was cancelled or was terminated."""
    try:
        with found(handle.id):
            raw = await keys.watching_workers(client.temporal, handle, handle.result())
    except WorkflowFailureError as error:
        if isinstance(error.cause, CancelledError | TerminatedError):
            status = "cancelled" if isinstance(error.cause, CancelledError) else "terminated"
            reason = await _reason_for_stop(handle)
            ending = f": {reason}" if reason else "."
            raise RunFailed(f"Run {handle.id} was {status}{ending}", status) from None
        raise RunFailed(getattr(error.cause, "message", str(error))) from error
    result = await filled_in(client, handle.id, unpack(raw, Result))
    result.artifacts = readable(client.store, result.artifacts)
    if result.status == "done" and result.output is not None and output_type not in (None, str):
        result.output = _typed(result, output_type, handle.id)
    return result


async def filled_in(
    client: Connection, run_id: str, result: Result[Any], execution: str | None = None
) -> Result[Any]:
    """The result with the bulky parts that it left out, which are taken from the run's checkpoint.

    If that cannot be read, the status and the output still can. `omitted` then names the rest.
    """
    if not result.omitted:
        return result
    try:
        # An incomplete run may have been retried since it gave this result.
        async for record in backwards(client, await fetch(client, run_id, execution)):
            if record.status == "completed":
                state = await state_of(client, record, to_read=True)
                whole = result_of(state, result.status == "done", result.reason, result.limit)
                filled = {name: value for name, value in whole if name in result.omitted}
                return result.model_copy(update=filled | {"omitted": []})
    except BatonpassError as error:
        missing = ", ".join(result.omitted)
        logger.warning("The result of %s lacks its %s. %s", run_id, missing, error)
    return result


async def _reason_for_stop(handle: Handle) -> str | None:
    reason = None
    with found(handle.id):
        async for event in handle.fetch_history_events():
            if kind_of(event) == "workflow_execution_cancel_requested":
                reason = cancel_reason(attributes_of(event))
            elif kind_of(event) == "workflow_execution_terminated":
                reason = attributes_of(event).reason
    return reason


def _typed(result: Result[Any], output_type: Any, run_id: str) -> Any:
    try:
        return TypeAdapter(output_type).validate_json(to_json(result.output))
    except ValidationError as error:
        raise BatonpassError(
            f"The answer of {result.last_agent} does not fit the output_type asked for: "
            f"{explain(error)}. Read it untyped with client.get({run_id!r}).result()."
        ) from None
