"""Following a run from one execution to the next, and down to its children.

Continue-as-new and retries give a run many executions. Each passes its retention on its own, so
the first executions of a run that is still open may be gone.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.client import WorkflowExecutionDescription

from batonpass.client.core.connection import Connection
from batonpass.client.core.lookup import describe, found, is_open
from batonpass.client.core.records import Record, attributes_of, decode, fetch, kind_of
from batonpass.types import attributes
from batonpass.types.activities import RATE_LIMIT_WAIT, TOOL, TURN
from batonpass.types.errors import RunNotFound


async def retained(client: Connection, run_id: str, execution: str | None) -> Record | None:
    try:
        return await fetch(client, run_id, execution) if execution else None
    except RunNotFound:
        return None


async def backwards(client: Connection, latest: Record) -> AsyncIterator[Record]:
    """An execution and the retained ones before it, through continue-as-new and retries."""
    record: Record | None = latest
    while record:
        yield record
        record = await retained(client, record.run_id, record.previous)


async def tree(client: Connection, latest: Record) -> list[Record]:
    """Every retained execution of a run and of all under it. The run's own come first, in order."""
    records = [record async for record in backwards(client, latest)][::-1]
    for record in records:  # It grows as children are found.
        ended_with = {
            attributes_of(event).initiated_event_id: attributes_of(event).workflow_execution.run_id
            for event in record.events
            if kind_of(event).startswith("child_workflow_execution_")
            and kind_of(event) != "child_workflow_execution_started"
        }
        for started in record.all("child_workflow_execution_started"):
            run_id, first = (
                started.workflow_execution.workflow_id,
                started.workflow_execution.run_id,
            )
            last = ended_with.get(started.initiated_event_id) or await last_execution(
                client, run_id, first
            )
            records += await _between(client, run_id, first, last)
    return records


async def _between(client: Connection, run_id: str, first: str, last: str) -> list[Record]:
    """A child's retained executions. After a reset or expiry, `first` may not reach `last`."""
    records: dict[str, Record] = {}
    execution: str | None = first
    while record := await retained(client, run_id, execution):
        records[record.execution] = record
        execution = getattr(record.end, "new_execution_run_id", None)
    if last not in records and (record := await retained(client, run_id, last)):
        later = [each async for each in backwards(client, record)]
        records |= {each.execution: each for each in reversed(later)}
    return list(records.values())


async def last_execution(client: Connection, run_id: str, first: str) -> str:
    """The latest execution that can be found of the child that began with the execution `first`."""
    handle = client.temporal.get_workflow_handle
    with suppress(RunNotFound):
        if (latest := await describe(handle(run_id))).raw_info.first_run_id == first:
            return latest.run_id
        # The child has since been started again under its id. The index lists both, newest first.
        if attributes.keyword(run_id) == run_id:
            async for listed in client.temporal.list_workflows(f'WorkflowId = "{run_id}"'):
                earlier = await describe(handle(run_id, run_id=listed.run_id))
                if earlier.raw_info.first_run_id == first:
                    return earlier.run_id
    return first


async def chain(
    client: Connection, run_id: str, last: str | None = None, *, back_to: str | None = None
) -> list[str]:
    """The ids of the retained executions up to `last`, by default the latest, oldest first."""
    execution: str | None = (
        last or (await describe(client.temporal.get_workflow_handle(run_id))).run_id
    )
    executions: list[str] = []
    while execution and back_to not in executions[-1:]:
        handle = client.temporal.get_workflow_handle(run_id, run_id=execution)
        try:
            with found(run_id):
                start = await anext(handle.fetch_history_events(page_size=1))
        except RunNotFound:
            break
        executions.append(execution)
        attributes_of(start).ClearField("input")  # It may be large, and is not needed.
        await decode(client, run_id, start)
        execution = Record(run_id, execution, [start]).previous
    return executions[::-1]


async def open_agents(
    client: Connection, run_id: str, limit: int | None = None
) -> list[WorkflowExecutionDescription]:
    """Temporal's description of an open run, and of the open children under it, parents first."""

    async def if_open(id: str) -> WorkflowExecutionDescription | None:
        with suppress(RunNotFound):
            described = await describe(client.temporal.get_workflow_handle(id))
            return described if is_open(described) else None
        return None

    agents: list[WorkflowExecutionDescription] = []
    ids = [run_id]
    while ids := ids[: None if limit is None else limit - len(agents)]:
        level = [each for each in await asyncio.gather(*map(if_open, ids)) if each]
        agents += level
        ids = [
            child.workflow_id for each in level for child in each.raw_description.pending_children
        ]
    return agents


def is_waiting_for_limit(activity: PendingActivityInfo) -> bool:
    """Whether no worker holds the activity, because its last attempt found a rate limit."""
    return (
        activity.state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
        and activity.last_failure.application_failure_info.type == RATE_LIMIT_WAIT
    )


async def is_working(client: Connection, run_id: str) -> bool:
    """Whether any agent of the tree has work in flight.

    A hook or a wait for a conversation that is being retried does not count, as it may never end.
    """
    return any(
        agent.raw_description.HasField("pending_workflow_task")
        or any(
            activity.attempt == 1 or activity.activity_type.name in (TURN.name, TOOL.name)
            for activity in agent.raw_description.pending_activities
        )
        for agent in await open_agents(client, run_id)
    )
