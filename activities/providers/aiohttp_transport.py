"""A transport for httpx that reads with aiohttp.

httpx's own transport parses each delta in Python, and looks at every open connection in each
request. With hundreds of streams, that takes a quarter of a worker's CPU. This module also closes
two gaps in which aiohttp would wait for ever.
"""

import asyncio
from functools import partial

import aiohttp
import httpx
from aiohttp.connector import Connection
from httpx_aiohttp import AiohttpTransport

KEEP_ALIVE_SECONDS = 5
"""As in httpx. Servers close idle connections, some of them soon after this."""


class Transport(AiohttpTransport):
    def get_client(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            response_class=_Response,
        )

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        try:
            # aiohttp's timeout for reading begins only once the server has taken the request.
            async with asyncio.timeout(request.extensions["timeout"]["read"]):
                return await super().handle_async_request(request)
        except TimeoutError:
            raise httpx.ReadTimeout("") from None
        except aiohttp.ClientResponseError as error:  # Its own text has the URL.
            raise httpx.RemoteProtocolError(error.message) from None


class _Response(aiohttp.ClientResponse):
    """If a chunk is malformed, aiohttp closes the connection without telling the body's reader."""

    async def start(self, connection: Connection) -> aiohttp.ClientResponse:
        protocol = connection.protocol
        await super().start(connection)
        if protocol is not None and not self.content.is_eof() and (closed := protocol.closed):
            # The connection outlives this response, and must be left with only one callback.
            closed.remove_done_callback(_ignore_failure)
            closed.add_done_callback(_ignore_failure)
            closed.add_done_callback(self._on_closed)
            self.content.on_eof(partial(self._stop_watching, closed))
        return self

    def _on_closed(self, _: asyncio.Future[None]) -> None:
        if not (self.content.is_eof() or self.content.exception()):
            self.content.set_exception(aiohttp.ClientPayloadError("the reply broke off"))

    def _stop_watching(self, closed: asyncio.Future[None]) -> None:
        closed.remove_done_callback(self._on_closed)


def _ignore_failure(closed: asyncio.Future[None]) -> None:
    """Otherwise asyncio would log the reset of an idle connection."""
    if not closed.cancelled():
        closed.exception()
