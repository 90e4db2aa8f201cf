"""Waiting until an agent has a request for a person, is idle, or has ended."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress

from batonpass.client.core import commands, keys
from batonpass.client.core.connection import Connection
from batonpass.client.core.lookup import Handle, NoWorker, describe, is_open
from batonpass.types import attributes
from batonpass.types.requests import Request

FIRST_POLL_SECONDS, LAST_POLL_SECONDS = 0.02, 2


async def wait_for_requests(
    client: Connection,
    handle: Handle,
    locate: Callable[[], Awaitable[commands.Address]],
    besides: Collection[str],
) -> list[Request]:
    """It goes on while no worker is up. To `locate` a child may need one too."""
    pause = FIRST_POLL_SECONDS
    while True:
        with suppress(NoWorker):
            if (requests := await _look(client, handle, await locate(), besides)) is not None:
                return requests
        await asyncio.sleep(pause)
        pause = min(pause * 1.25, LAST_POLL_SECONDS)


async def _look(
    client: Connection, handle: Handle, address: commands.Address, besides: Collection[str]
) -> list[Request] | None:
    """The open requests, [] if the agent is idle or has ended, or None to go on waiting."""
    if not address.position:
        # The search attribute is read first, so that a busy run's worker is not sent queries.
        described = await describe(handle)
        if not is_open(described):
            return []
        await keys.check_workers(client.temporal, described)
        if described.typed_search_attributes.get(attributes.STATE) in (None, "running"):
            return None
    status = await commands.status(client, address)
    if requests := [request for request in status.pending if request.id not in besides]:
        return requests
    # A root counts as ended only once Temporal says so, at a later look.
    at_rest = ("idle", "closed") if address.position else ("idle",)
    return [] if status.state in at_rest else None
