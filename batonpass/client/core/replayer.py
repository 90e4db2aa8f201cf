"""Runs histories through the workflow in this process. No worker is needed, and none is used."""

import re
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import WorkflowHistory
from temporalio.runtime import Runtime
from temporalio.worker import (
    Replayer,
    UnsandboxedWorkflowRunner,
    WorkflowInstance,
    WorkflowInstanceDetails,
)

from batonpass.client.core.connection import Connection
from batonpass.client.core.records import Record, fetch, kind_of
from batonpass.client.core.workflow import AgentRun
from batonpass.sdk_private import WorkflowActivation
from batonpass.types.base import shorten
from batonpass.types.checkpoint import Checkpoint
from batonpass.types.errors import BatonpassError


class ReplayFailed(BatonpassError):
    """A history does not fit this release's workflow."""


class _Watched:
    """Queries a workflow just before its eviction, which the Replayer has no way to do."""

    def __init__(self, instance: WorkflowInstance, states: list[bytes]) -> None:
        self._instance, self._states = instance, states

    def __getattr__(self, name: str) -> Any:
        return getattr(self._instance, name)

    def activate(self, activation: WorkflowActivation) -> Any:
        if any(job.HasField("remove_from_cache") for job in activation.jobs):
            query = WorkflowActivation(run_id=activation.run_id, is_replaying=True)
            query.jobs.add().query_workflow.query_type = "checkpoint"
            for command in self._instance.activate(query).successful.commands:
                if data := command.respond_to_query.succeeded.response.data:
                    self._states.append(data)
        return self._instance.activate(activation)


class _Watching(UnsandboxedWorkflowRunner):
    def __init__(self) -> None:
        self.states: list[bytes] = []

    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        return cast(WorkflowInstance, _Watched(super().create_instance(det), self.states))


def _caught_up(record: Record) -> list[HistoryEvent]:
    """With one more workflow task, for the results and answers that no worker got to read."""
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
                if result.replay_failure or not runner.states:
                    raise ReplayFailed(
                        f"The history of {result.history.workflow_id} does not replay here: "
                        f"{_gist(str(result.replay_failure))}. "
                        "Use the release of batonpass that its workers have."
                    )
                states.append(Checkpoint.model_validate_json(runner.states[-1]))
                runner.states.clear()
    return states


def _gist(failure: str) -> str:
    """The SDK's core wraps its message in a dump of the failure."""
    quoted = re.search(r'message: "(.+?)", source:', failure)
    return shorten(quoted[1] if quoted else failure, 500)


async def state_of(client: Connection, record: Record) -> Checkpoint:
    # The client's own runtime, since the default one does not survive a fork.
    return (await replay([record], client.temporal.service_client.config.runtime))[0]


async def checkpoint_of(client: Connection, run_id: str) -> Checkpoint:
    """The state of a run or a child, open or closed, as its latest history leaves it."""
    return await state_of(client, await fetch(client, run_id))
