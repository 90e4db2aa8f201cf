"""Finds a run's state by replaying its history through the workflow, in this process.

That needs no worker. Only a history that is too new for this client is left to a worker to read.
"""

import json
import re
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, cast

from pydantic import TypeAdapter, ValidationError
from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import WorkflowHistory, WorkflowQueryFailedError
from temporalio.runtime import Runtime
from temporalio.worker import (
    Replayer,
    UnsandboxedWorkflowRunner,
    WorkflowInstance,
    WorkflowInstanceDetails,
)

from batonpass.client.core.connection import Connection
from batonpass.client.core.lookup import NoWorker, query_raw
from batonpass.client.core.records import Record, fetch, kind_of
from batonpass.client.core.workflow import AgentRun, ApprovalRules
from batonpass.sdk_private import WorkflowActivation
from batonpass.types.base import shorten
from batonpass.types.checkpoint import CHECKPOINT_VERSION, Checkpoint
from batonpass.types.errors import BatonpassError
from batonpass.types.requests import Request
from batonpass.types.start import MERGED_MARKER


class ReplayFailed(BatonpassError):
    """A history does not fit this release's workflow."""

    def __init__(self, run_id: str, cause: str) -> None:
        super().__init__(
            f"The history of {run_id} does not replay here: {cause}. "
            "It may be from a newer release: upgrade this client to the release of its workers."
        )


class _Watched:
    """Queries a workflow just before its eviction, which the Replayer has no way to do."""

    def __init__(self, instance: WorkflowInstance, runner: "_Watching") -> None:
        self._instance, self._runner = instance, runner

    def __getattr__(self, name: str) -> Any:
        return getattr(self._instance, name)

    def activate(self, activation: WorkflowActivation) -> Any:
        if any(job.HasField("remove_from_cache") for job in activation.jobs):
            query = WorkflowActivation(run_id=activation.run_id, is_replaying=True)
            query.jobs.add().query_workflow.query_type = "checkpoint"
            for command in self._instance.activate(query).successful.commands:
                if data := command.respond_to_query.succeeded.response.data:
                    self._runner.states.append(data)
        completion = self._instance.activate(activation)
        # The SDK announces each patch marker in the history. Those that the workflow does not
        # issue again are unknown to this release.
        for job in activation.jobs:
            if (id := job.notify_has_patch.patch_id) and not id.startswith(MERGED_MARKER):
                self._runner.unknown_patches.add(id)
        for command in completion.successful.commands:
            self._runner.unknown_patches.discard(command.set_patch_marker.patch_id)
        return completion


class _Watching(UnsandboxedWorkflowRunner):
    def __init__(self) -> None:
        self.states: list[bytes] = []
        self.unknown_patches: set[str] = set()

    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        return cast(WorkflowInstance, _Watched(super().create_instance(det), self))


def _caught_up(record: Record) -> list[HistoryEvent]:
    """The history with one more workflow task, for the results and answers that no worker read."""
    if record.status not in ("running", "terminated", "timed_out"):
        return record.events
    events = record.events[: None if record.status == "running" else -1]
    if kind_of(events[-1]) == "workflow_task_started":
        return events
    last, time = events[-1].event_id, record.events[-1].event_time
    scheduled = HistoryEvent(event_id=last + 1, event_time=time)
    scheduled.event_type = EventType.EVENT_TYPE_WORKFLOW_TASK_SCHEDULED
    scheduled.workflow_task_scheduled_event_attributes.attempt = 1
    started = HistoryEvent(event_id=last + 2, event_time=time)
    started.event_type = EventType.EVENT_TYPE_WORKFLOW_TASK_STARTED
    started.workflow_task_started_event_attributes.scheduled_event_id = scheduled.event_id
    return [*events, scheduled, started]


async def replay(records: Sequence[Record], runtime: Runtime | None = None) -> list[Checkpoint]:
    """The state in which each history leaves its execution."""

    async def histories() -> AsyncIterator[WorkflowHistory]:
        for record in records:
            yield WorkflowHistory(record.run_id, _caught_up(record))

    runner, states = _Watching(), []
    with ThreadPoolExecutor(1) as executor:
        replayer = Replayer(
            workflows=[AgentRun],
            workflow_task_executor=executor,
            runtime=runtime,
            unsandboxed_workflow_runner=runner,
            build_id="replay",  # The default is a digest of every loaded module, which is slow.
            debug_mode=True,  # On a busy machine, a long step is no deadlock.
        )
        async with replayer.workflow_replay_iterator(histories()) as results:
            async for result in results:
                run_id = result.history.workflow_id
                if unknown := ", ".join(sorted(runner.unknown_patches)):
                    raise ReplayFailed(run_id, f"it holds the unknown patch marker {unknown}")
                if result.replay_failure or not runner.states:
                    raise ReplayFailed(run_id, _gist(str(result.replay_failure)))
                states.append(Checkpoint.model_validate_json(runner.states[-1]))
                runner.states.clear()
    return states


def _gist(failure: str) -> str:
    """The SDK's core wraps its message in a dump of the failure."""
    quoted = re.search(r'message: "(.+?)", source:', failure)
    return shorten(quoted[1] if quoted else failure, 500)


async def replayed(client: Connection, record: Record) -> Checkpoint:
    """The state in which a history, or the start of one, leaves its execution."""
    # The client's own runtime, since the default one does not survive a fork.
    return (await replay([record], client.temporal.service_client.config.runtime))[0]


async def state_of(client: Connection, record: Record, *, to_read: bool = False) -> Checkpoint:
    """The state of an execution, from its whole history or else from a worker.

    A newer worker's checkpoint may have fields that this client would drop. That does no harm if
    the caller only wants `to_read` it, but a run must not go on from such a copy.
    """
    try:
        return await replayed(client, record)
    except ReplayFailed as failure:
        data = await _ask_worker(client, record, "checkpoint", failure)
        with suppress(ValidationError):
            state = Checkpoint.model_validate_json(data)
            is_whole = json.loads(state.encode()) == json.loads(data)
            if state.version <= CHECKPOINT_VERSION and (to_read or is_whole):
                return state
        raise


async def checkpoint_of(client: Connection, run_id: str) -> Checkpoint:
    """The latest state of a run or a child, open or closed, for reading."""
    return await state_of(client, await fetch(client, run_id), to_read=True)


async def pending_of(client: Connection, root_id: str) -> list[Request]:
    """A tree's open requests, from its root's history or else from a worker."""
    record = await fetch(client, root_id)
    try:
        return ApprovalRules((await replayed(client, record)).approvals).pending()
    except ReplayFailed as failure:
        data = await _ask_worker(client, record, "pending", failure)
        with suppress(ValidationError):
            return TypeAdapter(list[Request]).validate_json(data)
        raise


async def _ask_worker(
    client: Connection, record: Record, query: str, failure: ReplayFailed
) -> bytes:
    """A query's reply, as JSON. Raises `failure` if no worker gives one."""
    handle = client.temporal.get_workflow_handle(record.run_id, run_id=record.execution)
    if await client.has_worker(record.start.task_queue.name):
        with suppress(NoWorker, WorkflowQueryFailedError):
            return (await query_raw(handle, query)).payload.data
    raise failure
