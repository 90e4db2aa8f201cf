"""Finding runs and open requests across the namespace, through the search attributes.

The index lags, so it only names candidates. What is reported comes from each run's own record.
"""

import asyncio
import base64
import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypedDict, TypeVar, get_args

from temporalio.client import (
    WorkflowExecution,
    WorkflowExecutionDescription,
    WorkflowExecutionStatus,
)
from temporalio.service import RPCError, RPCStatusCode

from batonpass.client.core.connection import Connection
from batonpass.client.core.lookup import describe
from batonpass.client.core.requests import requests_of
from batonpass.client.search.clauses import STATUSES, among, equal, labelled, status_is
from batonpass.types import attributes
from batonpass.types.approvers import Person
from batonpass.types.base import digest
from batonpass.types.errors import BatonpassError, Refused, RunNotFound
from batonpass.types.listing import Page, RunInfo, RunState, RunStatus
from batonpass.types.requests import Request, RequestKind
from batonpass.types.start import WORKFLOW

T = TypeVar("T")

logger = logging.getLogger("batonpass")

DEFAULT_LIMIT, MAX_LIMIT = 50, 1000
LOOKUPS_AT_ONCE = 16

_NAMES = {status: name for name, status in STATUSES.items()}


class RunFilters(TypedDict, total=False):
    agent: str | None
    state: RunState | None
    status: RunStatus | None
    root: str | None
    task: str | None
    group: str | None
    label: str | Sequence[str] | None
    since: datetime | None
    children: bool


async def find_requests(
    client: Connection,
    agent: str | None,
    kind: RequestKind | None,
    label: str | Sequence[str] | None,
    person: Person | None,
    limit: int,
    page: str | None,
) -> Page[Request]:
    _check_types({"agent": agent, "person": person})
    _check_choice("kind", kind, get_args(RequestKind))
    clauses = [status_is("running"), *labelled(label, client.store.keys)]
    kinds = [kind] if kind else get_args(RequestKind)
    clauses.append(among(attributes.WAITING, attributes.waiting(kinds, ())))
    if agent is not None:
        tags = [attributes.agent_tag(agent), attributes.MANY_AGENTS]
        clauses.append(among(attributes.WAITING, tags))

    unreadable: dict[str, BatonpassError] = {}

    async def matching(run: WorkflowExecutionDescription) -> list[Request]:
        try:
            requests = await requests_of(client, run)
            return [each for each in requests if each.matches(agent, kind, person)]
        except BatonpassError as error:
            unreadable[run.id] = error
            return []

    try:
        found = await _search(client, clauses, matching, limit, page)
    except _Unregistered:
        return Page()
    # One run under another key must not hide the rest, nor a wrong key look like an empty inbox.
    for id, error in unreadable.items():
        if not found:
            raise error
        logger.warning("The requests of %r cannot be read: %s", id, error)
    return found


async def find_runs(
    client: Connection, filters: RunFilters, limit: int, page: str | None
) -> Page[RunInfo]:
    if unknown := filters.keys() - RunFilters.__annotations__.keys():
        raise TypeError(f"There is no filter named {unknown.pop()!r}.")
    _check_types({**filters, "label": None})
    state, status = filters.get("state"), filters.get("status")
    _check_choice("state", state, get_args(RunState))
    _check_choice("status", status, STATUSES)
    # A terminated run keeps the state that it was last in.
    statuses = {each for each in (status, state and "running") if each}
    built_in = ["ExecutionStatus != 'ContinuedAsNew'", *map(status_is, statuses)]
    if since := filters.get("since"):
        built_in.append(f"StartTime >= '{since.astimezone(UTC).isoformat()}'")

    root, task = filters.get("root"), filters.get("task")
    texts = {
        attributes.AGENT: filters.get("agent"),
        attributes.STATE: state,
        attributes.ROOT: root,
        attributes.GROUP: filters.get("group"),
        attributes.TASK: task,
    }
    ours = equal(texts, client.store.keys) + labelled(filters.get("label"), client.store.keys)
    with_children = filters.get("children") or root is not None or task is not None
    roots = [] if with_children else [f"{attributes.TASK.name} IS NULL"]

    async def matching(run: WorkflowExecutionDescription) -> list[RunInfo]:
        info = _info(run)
        return [info] if statuses <= {info.status} and state in (None, info.state) else []

    try:
        return await _search(client, [*built_in, *ours, *roots], matching, limit, page)
    except _Unregistered:
        return Page() if ours else await _search(client, built_in, matching, limit, page)


class _Unregistered(Exception):
    """No worker has registered our search attributes yet, so no run has an attribute or a child."""


async def _search(
    client: Connection,
    clauses: list[str],
    read: Callable[[WorkflowExecutionDescription], Awaitable[list[T]]],
    limit: int,
    page: str | None,
) -> Page[T]:
    check_limit(limit)
    query = " AND ".join([f"WorkflowType = '{WORKFLOW}'", *clauses])
    slots = asyncio.Semaphore(LOOKUPS_AT_ONCE)

    async def look_up(listed: WorkflowExecution) -> tuple[str, list[T]] | None:
        async with slots:
            run = await _current(client, listed)
            return (run.id, await read(run)) if run else None

    found: Page[T] = Page()
    while True:
        candidates, found.next_page = await _candidates(client, query, limit, page)
        for items in dict(filter(None, await asyncio.gather(*map(look_up, candidates)))).values():
            found.extend(items)
        if found or not (page := found.next_page):
            return found


async def _candidates(
    client: Connection, query: str, limit: int, page: str | None
) -> tuple[list[WorkflowExecution], str | None]:
    token = _token_in(page) if page else None
    listing = client.temporal.list_workflows(query, page_size=limit, next_page_token=token)
    try:
        await listing.fetch_next_page()
    except RPCError as error:
        if is_unregistered(error):
            raise _Unregistered from None
        raise
    following = listing.next_page_token
    return list(listing.current_page or ()), _page_of(following) if following else None


def is_unregistered(error: RPCError) -> bool:
    """Whether a query failed because no worker has registered our search attributes yet."""
    return error.status == RPCStatusCode.INVALID_ARGUMENT and "Batonpass" in error.message


def _page_of(token: bytes) -> str:
    """With a checksum, since the server takes a damaged token for a fault of its own."""
    text = base64.urlsafe_b64encode(token).decode()
    return f"{digest(text, length=8)}.{text}"


def _token_in(page: str) -> bytes:
    with suppress(ValueError):
        if _page_of(token := base64.urlsafe_b64decode(page.partition(".")[2])) == page:
            return token
    raise Refused("page must be the next_page of an earlier search, whole.")


async def _current(
    client: Connection, listed: WorkflowExecution
) -> WorkflowExecutionDescription | None:
    """The run as it is now, unless a retry or a new run has taken the listed one's id."""
    handle = client.temporal.get_workflow_handle
    try:
        latest = await describe(handle(listed.id))
        if latest.run_id == listed.run_id:
            return latest
        if listed.status != WorkflowExecutionStatus.RUNNING:
            return None
        earlier = await describe(handle(listed.id, run_id=listed.run_id))
    except RunNotFound:
        return None
    return latest if earlier.raw_info.first_run_id == latest.raw_info.first_run_id else None


def _info(run: WorkflowExecutionDescription) -> RunInfo:
    value = run.typed_search_attributes.get
    status = _NAMES.get(run.status or WorkflowExecutionStatus.RUNNING, "running")
    state = value(attributes.STATE)
    return RunInfo(
        id=run.id,
        status=status,
        state=None if status != "running" and state in get_args(RunState) else state,
        agent=value(attributes.AGENT),
        root=value(attributes.ROOT),
        task=value(attributes.TASK),
        group=value(attributes.GROUP),
        label=value(attributes.LABEL),
        started_at=run.start_time,
        closed_at=run.close_time,
    )


def check_limit(limit: int) -> None:
    if not (isinstance(limit, int) and 1 <= limit <= MAX_LIMIT):
        raise Refused(f"limit must be between 1 and {MAX_LIMIT}.")


def _check_types(filters: Mapping[str, object]) -> None:
    for name, value in filters.items():
        kind = {"since": datetime, "children": bool, "person": Person}.get(name, str)
        if not (value is None or isinstance(value, kind)):
            raise Refused(f"{name} must be a {kind.__name__}, unlike {value!r}.")


def _check_choice(name: str, value: str | None, choices: Iterable[str]) -> None:
    if value is not None and value not in choices:
        raise Refused(f"{name} must be one of: {', '.join(choices)}.")
