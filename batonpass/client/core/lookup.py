"""Reading from Temporal, with its errors put in our words."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from temporalio.client import (
    WorkflowExecutionDescription,
    WorkflowExecutionStatus,
    WorkflowHandle,
    WorkflowQueryFailedError,
)
from temporalio.common import RawValue
from temporalio.converter import DataConverter
from temporalio.service import RPCError, RPCStatusCode

from batonpass.types.errors import BatonpassError, RunNotFound
from batonpass.types.payloads import W, unpack
from batonpass.types.start import WORKFLOW

Handle = WorkflowHandle[Any, Any]

QUERY_TIMEOUT = timedelta(seconds=20)
QUERY_ATTEMPTS = 10
_CANNOT_REPLAY = "TMPRL1100"  # Temporal's code for a history that does not fit a worker's code.


class NoWorker(BatonpassError):
    """The call needs a worker, and none answered."""


@contextmanager
def found(id: str) -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        raise RunNotFound(f"There is no run {id!r}, or its retention has passed.") from None


async def describe(handle: Handle) -> WorkflowExecutionDescription:
    with found(handle.id):
        described = await handle.describe()
    if described.workflow_type != WORKFLOW:
        raise RunNotFound(f"{handle.id!r} is a {described.workflow_type} workflow, not a run.")
    return described


def is_open(described: WorkflowExecutionDescription) -> bool:
    """A description that races with continue-as-new can be of the execution before."""
    going_on = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)
    return described.status in going_on


async def query(handle: Handle, name: str, kind: type[W], *arguments: Any) -> W:
    return unpack(await query_raw(handle, name, *arguments), kind)


async def query_raw(handle: Handle, name: str, *arguments: Any) -> RawValue:
    """During an upgrade, a query can reach a worker that is too old. Another may take the next."""
    for _ in range(QUERY_ATTEMPTS):
        try:
            return await _query_once(handle, name, *arguments)
        except WorkflowQueryFailedError as error:
            if _CANNOT_REPLAY not in error.message:
                raise
            cause = error.message
    raise NoWorker(
        f"The workers that answered cannot replay {handle.id}. "
        f"If they are of an older release, upgrade them. {cause}"
    )


async def _query_once(handle: Handle, name: str, *arguments: Any) -> RawValue:
    try:
        with found(handle.id):
            raw: RawValue = await handle.query(
                name, args=arguments, result_type=RawValue, rpc_timeout=QUERY_TIMEOUT
            )
    except RPCError as error:
        silent = (
            RPCStatusCode.DEADLINE_EXCEEDED,
            RPCStatusCode.CANCELLED,
            RPCStatusCode.FAILED_PRECONDITION,
        )
        if error.status not in silent:
            raise
        raise NoWorker(
            f"No worker answered for {handle.id}. Start one with `batonpass worker APP`."
        ) from None
    return raw


async def root_of(handle: Handle, converter: DataConverter) -> tuple[str, tuple[int, ...]]:
    """The id of a run's root, and its position below that. It needs no worker."""
    if (await describe(handle)).parent_id is None:
        return handle.id, ()
    async for event in handle.fetch_history_events(page_size=1):
        payloads = event.workflow_execution_started_event_attributes.input.payloads
        run_input = (await converter.decode(payloads))[0]
        held = run_input.get("task") or run_input.get("checkpoint") or {}
        if place := held.get("place"):
            return held["origin"]["root_id"], tuple(place["position"])
        break
    # The child of a user's own workflow is a root.
    return handle.id, ()
