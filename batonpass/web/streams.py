"""Responses of server-sent events. They are limited in number, and end when access does."""

import asyncio
import json
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from typing import Any

import anyio
from sse_starlette import EventSourceResponse
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from batonpass.web.grants import Grant
from batonpass.web.guard import IDENTITY
from batonpass.web.problems import Problem, problem_of
from batonpass.web.site import site_of

RECHECK_SECONDS = 30
SEND_TIMEOUT_SECONDS = 60
"""A viewer who reads nothing for so long gives up their place."""

Messages = AsyncGenerator[dict[str, Any], None]
"""Each has `data`, which is text, and may have an `id` and an `event`."""


class EventStream(EventSourceResponse):
    """Return one from a route. If `messages` raises, the last event is named `problem`."""

    def __init__(
        self, request: Request, messages: Messages, headers: Mapping[str, str] | None = None
    ) -> None:
        self._request, self._messages = request, messages
        super().__init__(
            _ending_in_problem(messages),
            headers=headers,
            sep="\n",
            send_timeout=SEND_TIMEOUT_SECONDS,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        site, identity = site_of(self._request), self._request.scope[IDENTITY]
        async with aclosing(self._messages):
            grants = await site.grants_of(identity)
            with site.stream_for(identity):
                await self._send_while_allowed(grants, scope, receive, send)

    async def _send_while_allowed(
        self, grants: list[Grant], scope: Scope, receive: Receive, send: Send
    ) -> None:
        sending = asyncio.create_task(super().__call__(scope, receive, send))
        watching = asyncio.create_task(self._until_access_changes(grants))
        try:
            done, _ = await asyncio.wait([sending, watching], return_when=asyncio.FIRST_COMPLETED)
        finally:
            sending.cancel()
            watching.cancel()
            with anyio.CancelScope(shield=True):
                await asyncio.wait([sending, watching])
        for task in done:
            task.result()
        if sending not in done:
            await send({"type": "http.response.body", "body": b""})

    async def _until_access_changes(self, grants: list[Grant]) -> None:
        """Returns once the sign-in has expired or the grants differ. The viewer may reconnect."""
        site = site_of(self._request)
        with suppress(Problem):
            while True:
                await asyncio.sleep(RECHECK_SECONDS)
                if await site.grants_of(await site.identify(self._request)) != grants:
                    return


async def _ending_in_problem(messages: Messages) -> Messages:
    try:
        async for message in messages:
            yield message
    except Exception as error:
        yield {"event": "problem", "data": json.dumps(problem_of(error, reading=True).body)}
