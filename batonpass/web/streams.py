"""Responses of server-sent events. They are limited in number, and end when access does."""

import asyncio
import json
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing
from typing import Any

import anyio
from sse_starlette import EventSourceResponse
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from batonpass.web.guard import IDENTITY
from batonpass.web.problems import problem_of
from batonpass.web.sign_in.identity import Identity
from batonpass.web.site import CHAT_FOLDER, path_of, site_of

RECHECK_SECONDS = 30
SEND_TIMEOUT_SECONDS = 60
"""A viewer who reads nothing for so long gives up their place."""

Messages = AsyncGenerator[dict[str, Any], None]
"""Each has `data`, which is text, and may have an `id` and an `event`."""


class EventStream(EventSourceResponse):
    """Return one from a route. If `messages` raises, the last event is named `problem`.

    It ends once the result of `allowed` changes. By default, that result is the person's grants.
    """

    def __init__(
        self,
        request: Request,
        messages: Messages,
        headers: Mapping[str, str] | None = None,
        allowed: Callable[[Identity], Awaitable[object]] | None = None,
    ) -> None:
        self._request, self._messages = request, messages
        self._allowed = allowed or site_of(request).grants_of
        super().__init__(
            _ending_in_problem(messages),
            headers=headers,
            sep="\n",
            send_timeout=SEND_TIMEOUT_SECONDS,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        site, identity = site_of(self._request), self._request.scope[IDENTITY]
        async with aclosing(self._messages):
            at_start = await self._allowed(identity)
            with site.stream_for(identity, is_chat=path_of(self._request).startswith(CHAT_FOLDER)):
                await self._send_while_allowed(at_start, scope, receive, send)

    async def _send_while_allowed(
        self, at_start: object, scope: Scope, receive: Receive, send: Send
    ) -> None:
        sending = asyncio.create_task(super().__call__(scope, receive, send))
        watching = asyncio.create_task(self._until_access_changes(at_start))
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

    async def _until_access_changes(self, at_start: object) -> None:
        """Also returns if the sign-in has expired, or the check fails. The viewer may reconnect."""
        site = site_of(self._request)
        try:
            while True:
                await asyncio.sleep(RECHECK_SECONDS)
                if await self._allowed(await site.identify(self._request)) != at_start:
                    return
        except Exception as error:
            problem_of(error)  # It logs a fault, without the credentials that the server would log.


async def _ending_in_problem(messages: Messages) -> Messages:
    try:
        async for message in messages:
            yield message
    except Exception as error:
        yield {"event": "problem", "data": json.dumps(problem_of(error, reading=True).body)}
