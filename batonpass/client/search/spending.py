"""Totals of tokens and cost across the namespace, read from the histories that Temporal retains.

A model call is counted from its own activity, in the one execution that made it. A retry, a fork
and a parent carry that usage too, but only in their checkpoints, which are not counted.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, get_args

from pydantic import ValidationError
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import WorkflowExecution
from temporalio.service import RPCError

from batonpass.client.core.connection import Connection
from batonpass.client.core.lookup import found
from batonpass.client.core.records import attributes_of, decode, kind_of, read
from batonpass.client.search.clauses import equal
from batonpass.client.search.finding import LOOKUPS_AT_ONCE, is_unregistered
from batonpass.types import attributes
from batonpass.types.activities import TURN
from batonpass.types.base import explain
from batonpass.types.errors import BatonpassError, Refused, RunNotFound
from batonpass.types.start import WORKFLOW, RunInput
from batonpass.types.turns import TurnInput, TurnResult
from batonpass.types.usage import Usage, UsageKey, UsageReport, UsageRow


@dataclass(frozen=True)
class _Turn:
    at: datetime
    event_id: int
    keys: dict[UsageKey, Any]
    usage: Usage


async def total_usage(
    client: Connection,
    by: UsageKey | Sequence[UsageKey],
    label: str | None,
    since: datetime | None,
    until: datetime | None,
) -> UsageReport:
    keys = _checked_keys(by)
    if not isinstance(label, str | None):
        raise Refused(f"label must be a str, unlike {label!r}.")
    start, end = _in_utc("since", since), _in_utc("until", until)
    totals: dict[tuple[Any, ...], Usage] = defaultdict(Usage)
    # Temporal's Reset copies the start of a history, with its times, into a new execution.
    counted: set[tuple[str, int, datetime]] = set()
    unreadable: dict[str, str] = {}

    async def count(listed: WorkflowExecution) -> None:
        try:
            async for turn in _turns(client, listed):
                identity = listed.id, turn.event_id, turn.at
                is_in_time = (not start or start <= turn.at) and (not end or turn.at < end)
                if is_in_time and label in (None, turn.keys["label"]) and identity not in counted:
                    counted.add(identity)
                    totals[tuple(turn.keys[key] for key in keys)] += turn.usage
        except RunNotFound:
            pass  # Its retention has ended since it was listed.
        except (BatonpassError, ValidationError) as error:
            unreadable[listed.id] = explain(error)

    async for batch in _executions(client, label, start, end):
        await asyncio.gather(*map(count, batch))
    rows = [
        UsageRow(**dict(zip(keys, values, strict=True)), usage=totals[values])
        for values in sorted(totals, key=lambda values: [str(each or "") for each in values])
    ]
    return UsageReport(rows=rows, total=sum(totals.values(), Usage()), unreadable=unreadable)


def _checked_keys(by: UsageKey | Sequence[UsageKey]) -> list[UsageKey]:
    keys: list[Any] = list(by) if isinstance(by, list | tuple) else [by]
    if any(key not in get_args(UsageKey) for key in keys):
        raise Refused(f"by takes {', '.join(get_args(UsageKey))} or a list of them, not {by!r}.")
    return list(dict.fromkeys(keys))


def _in_utc(name: str, moment: datetime | None) -> datetime | None:
    if not isinstance(moment, datetime | None):
        raise Refused(f"{name} must be a datetime, unlike {moment!r}.")
    return moment and moment.astimezone(UTC)


async def _executions(
    client: Connection, label: str | None, start: datetime | None, end: datetime | None
) -> AsyncIterator[list[WorkflowExecution]]:
    """In batches, every execution that was open at some time in the period, children's too."""
    clauses = [f"WorkflowType = '{WORKFLOW}'", *equal({attributes.LABEL: label}, client.store.keys)]
    if start:
        clauses.append(f"(ExecutionStatus = 'Running' OR CloseTime >= '{start.isoformat()}')")
    if end:
        clauses.append(f"StartTime < '{end.isoformat()}'")
    # Listed to the end before any is read, since an execution moves in the index when it closes.
    try:
        listed = [each async for each in client.temporal.list_workflows(" AND ".join(clauses))]
    except RPCError as error:
        if not is_unregistered(error):
            raise
        return
    for at in range(0, len(listed), LOOKUPS_AT_ONCE):
        yield listed[at : at + LOOKUPS_AT_ONCE]


async def _turns(client: Connection, listed: WorkflowExecution) -> AsyncIterator[_Turn]:
    """The turns of one execution that spent something. Only their payloads are decoded."""
    handle = client.temporal.get_workflow_handle(listed.id, run_id=listed.run_id)
    with found(listed.id):
        history = (await handle.fetch_history()).events

    async def decoded(event: HistoryEvent) -> Any:
        await decode(client, listed.id, event)
        return attributes_of(event)

    label = _label_of(await decoded(history[0]))
    agents: dict[int, str] = {}
    for event in history:
        kind, body = kind_of(event), attributes_of(event)
        if kind == "activity_task_scheduled" and body.activity_type.name == TURN.name:
            agents[event.event_id] = read((await decoded(event)).input, TurnInput).caller.agent
        elif kind == "activity_task_completed" and body.scheduled_event_id in agents:
            result = read((await decoded(event)).result, TurnResult)
            at = event.event_time.ToDatetime(UTC)
            keys: dict[UsageKey, Any] = {
                "label": label,
                "agent": agents[body.scheduled_event_id],
                "model": result.model_called() or None,
                "day": at.date(),
            }
            if result.usage != Usage():
                yield _Turn(at, event.event_id, keys, result.usage)


def _label_of(started: Any) -> str | None:
    with suppress(ValueError, IndexError):  # A run whose input is not valid takes no turn.
        start = read(started.input, RunInput)
        held = start.task or start.checkpoint
        return held.origin.label if held else start.label
    return None
