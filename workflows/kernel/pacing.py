"""Keeps the commands of one workflow task within what the server accepts in one message."""

import asyncio

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from batonpass.types.base import MAX_PAYLOAD_BYTES, OFFLOAD_BYTES, Wire
from batonpass.types.payloads import pack, pack_brief
from batonpass.workflows.kernel.waiting import wait

# Recorded histories depend on these: changing one needs a `workflow.patched` marker.
TASK_BYTES = 2 * 2**20
"""All the commands of a workflow task travel in one gRPC message, which holds 4 MiB."""
COMMAND_BYTES = 4 * 2**10
"""The least that a command counts for. This also keeps signals under Temporal's pending limit."""


def bounded(payload: RawValue) -> RawValue:
    """Fail the run if the store would refuse the payload, which would stall the run for ever."""
    if len(payload.payload.data) > MAX_PAYLOAD_BYTES:
        raise ApplicationError(
            f"The run's artifacts, tasks and requests take over {MAX_PAYLOAD_BYTES // 2**20} MiB, "
            "more than a checkpoint holds. Keep large data elsewhere and pass its address.",
            type="RunFailed",
            non_retryable=True,
        )
    return payload


class Pacer:
    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._task = self._bytes = 0

    async def pack(self, message: Wire) -> RawValue:
        """The payload for a command, once there is room for it.

        It is sent in its brief form but counts at its full size, which recorded histories rely on.
        """
        full = pack(message)
        brief = pack_brief(message, full)
        await self.make_room(full)
        return brief

    async def make_room(self, payload: RawValue) -> None:
        """Wait for a workflow task with room for this command. Issue it before the next wait."""
        size = len(bounded(payload).payload.data)
        # Of a payload that goes to the store, the command holds only a reference.
        size = max(COMMAND_BYTES, size if size < OFFLOAD_BYTES else 0)
        async with self._lock:
            while True:
                if (task := current_task()) != self._task:
                    self._task, self._bytes = task, 0
                if self._bytes + size <= TASK_BYTES:
                    self._bytes += size
                    return
                await wait(lambda: False, 0.001, "Spreading a fan-out over workflow tasks")


def current_task() -> int:
    """A number that differs from one workflow task to the next."""
    return workflow.info().get_current_history_length()
