"""Noticing that a client and the workers have different encryption keys.

Left alone, the run would wait in silence for a worker that can read it. Worse, an answer under
the wrong key would enter its history, and stop it until the workers had that key too.
"""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeVar

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import GetWorkflowExecutionHistoryReverseRequest
from temporalio.client import Client, WorkflowExecutionDescription, WorkflowQueryFailedError
from temporalio.common import RawValue
from temporalio.service import RPCError

from batonpass.client.core.lookup import Handle
from batonpass.store.codec import HIDDEN
from batonpass.store.keys import VARIABLE
from batonpass.types.errors import ConfigError

T = TypeVar("T")

FIRST_CHECK_SECONDS = 1
PROBE_TIMEOUT = timedelta(seconds=4)


async def check_client(described: WorkflowExecutionDescription) -> None:
    """Raises `ConfigError` unless we can read what the run's starter and its workers wrote."""
    await described.static_summary()
    await described.memo()


async def probe_workers(handle: Handle) -> None:
    """Raises `ConfigError` if a worker cannot read what we send. A query leaves no trace."""
    try:
        await handle.query("status", [], result_type=RawValue, rpc_timeout=PROBE_TIMEOUT)
    except WorkflowQueryFailedError as error:
        if error.message == HIDDEN or VARIABLE in error.message:
            raise _mismatch(handle.id) from None
    except RPCError:
        pass  # No worker is up, and nothing can be known of the next one.


async def check_workers(temporal: Client, described: WorkflowExecutionDescription) -> None:
    """Raises `ConfigError` if the run is held up because its worker lacks a key."""
    if described.raw_description.pending_workflow_task.attempt < 2:
        return
    latest = await temporal.workflow_service.get_workflow_execution_history_reverse(
        GetWorkflowExecutionHistoryReverseRequest(
            namespace=temporal.namespace,
            execution=WorkflowExecution(workflow_id=described.id, run_id=described.run_id),
            maximum_page_size=20,
        )
    )
    for event in latest.history.events:
        if event.HasField("workflow_task_completed_event_attributes"):
            return
        if event.HasField("workflow_task_failed_event_attributes"):
            failure = event.workflow_task_failed_event_attributes.failure
            try:
                cause = str(await temporal.data_converter.decode_failure(failure))
            except ConfigError as error:
                cause = str(error)
            if VARIABLE in cause:
                raise _mismatch(described.id)
            return


async def watching_workers(temporal: Client, handle: Handle, work: Coroutine[Any, Any, T]) -> T:
    """Await `work`, checking the workers ever less often meanwhile."""
    task, pause = asyncio.create_task(work), FIRST_CHECK_SECONDS
    try:
        while not (await asyncio.wait([task], timeout=pause))[0]:
            pause *= 2
            with suppress(RPCError):
                await check_workers(temporal, await handle.describe())
        return task.result()
    finally:
        task.cancel()


def _mismatch(id: str) -> ConfigError:
    return ConfigError(
        f"A worker of run {id} lacks an encryption key, which its log names. "
        f"Give every client and worker the same {VARIABLE}; the run is unharmed."
    )
