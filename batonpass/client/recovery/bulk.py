"""Retrying all the runs that failed in an outage, except those that must stay as they are."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from temporalio.client import WorkflowExecution
from temporalio.service import RPCError

from batonpass.client.core.connection import Connection
from batonpass.client.core.conversations import IfMovedOn
from batonpass.client.core.lookup import describe
from batonpass.client.core.records import fetch, message_of, read
from batonpass.client.recovery.retrying import retry
from batonpass.types import attributes
from batonpass.types.budget import Budget
from batonpass.types.errors import BatonpassError, MovedOn, RunNotFound
from batonpass.types.start import WORKFLOW, RunInput

AT_ONCE = 4
STOPPED_BY_HOOK = re.compile(r"its \w+ hook raised")


@dataclass
class FailedRun:
    """A failed run, and what became of it."""

    id: str
    execution: str
    cause: str = ""
    """Why it failed or, once it is skipped or refused, why it is not retried."""
    outcome: Literal["failed", "retried", "skipped", "refused"] = "failed"
    label: str | None = None
    conversation_id: str | None = None
    is_on_purpose: bool = False
    """A hook stopped it, and the caller has not asked for such runs."""


async def failed_since(
    client: Connection, since: datetime, agent: str | None = None
) -> AsyncIterator[WorkflowExecution]:
    """The roots whose latest execution has failed since then."""
    query = (
        f"WorkflowType = '{WORKFLOW}' AND ExecutionStatus = 'Failed' "
        f"AND CloseTime >= '{since.astimezone(UTC).isoformat()}'"
    )
    async for listed in client.temporal.list_workflows(query):
        known = listed.typed_search_attributes
        if listed.parent_id and known.get(attributes.ROOT) != attributes.keyword(listed.id):
            continue
        if agent and known.get(attributes.AGENT) != attributes.keyword(agent):
            continue
        with suppress(RunNotFound):
            latest = await describe(client.temporal.get_workflow_handle(listed.id))
            if latest.run_id == listed.run_id:
                yield listed


async def failed_runs(
    client: Connection,
    since: datetime,
    *,
    agent: str | None = None,
    label: str | None = None,
    cause: str | None = None,
) -> list[FailedRun]:
    """Those that match, oldest first. `cause` is a part of the failure's text, in any case.

    A run that cannot be read is kept, as refused, because it may be one of those that are meant.
    A hook can also raise by accident, so a `cause` with the words "hook raised" asks for its runs.
    """
    listed = [each async for each in failed_since(client, since, agent)]
    runs = [FailedRun(each.id, each.run_id) for each in reversed(listed)]
    wants_hooks = "hook raised" in (cause or "").casefold()

    async def look_up(run: FailedRun) -> None:
        record = await fetch(client, run.id, run.execution)
        run.cause = message_of(record.end.failure)
        run.is_on_purpose = bool(STOPPED_BY_HOOK.search(run.cause)) and not wants_hooks
        with suppress(ValueError, IndexError):  # It failed because its input was not valid.
            start = read(record.start.input, RunInput)
            origin = start.checkpoint.origin if start.checkpoint else start
            run.label, run.conversation_id = origin.label, origin.conversation_id

    await _for_each(runs, look_up)
    return [
        run
        for run in runs
        if run.outcome == "refused"
        or (label in (None, run.label) and (cause or "").casefold() in run.cause.casefold())
    ]


async def retry_all(
    client: Connection,
    runs: list[FailedRun],
    *,
    model: str | None,
    budget: Budget,
    if_moved_on: IfMovedOn,
    dry_run: bool,
    report: Callable[[FailedRun], None],
) -> None:
    """Retry or skip each run, set its `outcome`, and pass it to `report`."""
    # Two failed runs of one conversation often hold the same message, sent twice.
    latest = {run.conversation_id: run.id for run in runs if run.conversation_id}

    async def take_up(run: FailedRun) -> None:
        if run.outcome == "refused":
            return
        later = latest.get(run.conversation_id or "", run.id)
        if run.is_on_purpose:
            run.outcome, run.cause = "skipped", f"A hook stopped it: {run.cause}"
        elif later != run.id and if_moved_on == "refuse":
            raise MovedOn(f"Its conversation has moved on to run {later}.")
        else:
            await retry(
                client,
                run.id,
                model=model,
                budget=budget,
                if_moved_on=if_moved_on,
                execution=run.execution,
                dry_run=dry_run,
            )
            run.outcome = "failed" if dry_run else "retried"

    await _for_each(runs, take_up, report)


async def _for_each(
    runs: list[FailedRun],
    work: Callable[[FailedRun], Awaitable[None]],
    report: Callable[[FailedRun], None] = lambda run: None,
) -> None:
    """Work on a few at a time. An error is noted on its run, and the others go on."""
    slots = asyncio.Semaphore(AT_ONCE)

    async def attempt(run: FailedRun) -> None:
        try:
            async with slots:
                await work(run)
        except (BatonpassError, RPCError) as error:
            run.outcome = "skipped" if isinstance(error, MovedOn) else "refused"
            run.cause = str(error)
        report(run)

    await asyncio.gather(*map(attempt, runs))
