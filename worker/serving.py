"""Our own worker: Temporal's, with the plugin and the settings that suit agents."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from typing import Any, Self

from temporalio.converter import DataConverter
from temporalio.service import GrpcCompression
from temporalio.worker import Worker

from batonpass.client.client import Client
from batonpass.store.outages import STORE_OUTAGE_SECONDS, Waiting, waiting_for_store
from batonpass.worker.plugin import Plugin
from batonpass.worker.turn_worker import HEARTBEAT_THROTTLE


class _Contextless(DataConverter):
    """A converter that the SDK does not copy, which it otherwise does many times in each step.

    The copies tell a converter's parts which workflow they work for. Ours do not need to know,
    but a user's codec may, so this is only for a client that has no parts but ours.
    """

    def with_context(self, context: object) -> Self:
        return self

    # Private to the SDK. If it is renamed, only the saving is lost.
    def _with_store_context(self, store_ctx: object) -> Self:
        return self


CONNECTION: dict[str, Any] = {
    "data_converter": _Contextless(),
    # A step's messages are about a kilobyte, so gzip costs both ends more than it saves.
    "grpc_compression": GrpcCompression.NONE,
}
SETTINGS: dict[str, Any] = {
    # After a worker is killed, its runs' queries stall for this long. A busy worker's own queue
    # knows no labels, so this is also the longest that a run waits there behind another label's.
    "sticky_queue_schedule_to_start_timeout": timedelta(seconds=2),
    "max_heartbeat_throttle_interval": HEARTBEAT_THROTTLE,
    # Tools, hooks and answers. Model turns have their own limit, the plugin's `max_model_calls`.
    "max_concurrent_activities": 256,
    # A worker that takes more is no faster. They would only wait inside it, where priority and
    # fairness do not hold.
    "max_concurrent_workflow_tasks": 16,
    # Any more, and the SDK makes a task for every payload, stored or not.
    "max_workflow_task_external_storage_concurrency": 1,
}


@asynccontextmanager
async def serving(
    client: Client, plugin: Plugin, *, grace: float = 0, **options: Any
) -> AsyncIterator[Worker]:
    """Poll the client's task queue. On leaving, calls in flight get `grace` seconds to finish."""
    worker = Worker(
        client.temporal,
        task_queue=client.task_queue,
        plugins=[plugin],
        graceful_shutdown_timeout=timedelta(seconds=grace),
        **(SETTINGS | options),
    )
    # Opened here too, so that a mistake is raised before the block and not inside it.
    async with plugin._opened(client.temporal), AsyncExitStack() as stack:
        # Workflow tasks wait for the store. If they failed instead, Temporal would retry them at
        # ever longer intervals, and runs would stay still for minutes after the store is back.
        stopping = asyncio.Event()
        with waiting_for_store(Waiting(STORE_OUTAGE_SECONDS, stopping.is_set)):
            await stack.enter_async_context(worker)
        stack.callback(stopping.set)
        yield worker
