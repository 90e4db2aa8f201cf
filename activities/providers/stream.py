"""One POST, read as server-sent events."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

import httpx
from httpx_sse import EventSource, ServerSentEvent

from batonpass.activities.providers import failures
from batonpass.activities.providers.connections import TIMEOUT
from batonpass.types.errors import ModelError

Events = AsyncIterator[dict[str, Any]]

HEADERS = {"Content-Type": "application/json", "Accept": "text/event-stream"}
DONE = {"type": "[DONE]"}
"""Stands for the line that ends a Chat Completions stream, which is not JSON."""
MAX_ERROR_BYTES = 2**16
MAX_STREAM_BYTES = 2**28
_HTTPX_DEFAULT_TIMEOUT = httpx.Timeout(5)


@asynccontextmanager
async def post(
    client: httpx.AsyncClient, url: httpx.URL, headers: httpx.Headers, content: bytes
) -> AsyncIterator[Events]:
    """The reply's events. A failure that the server reports, at any point, is a `ModelError`."""
    # Someone who brings a client for its proxy does not mean to give a model five seconds.
    timeout = TIMEOUT if client.timeout == _HTTPX_DEFAULT_TIMEOUT else client.timeout
    async with client.stream(
        "POST", url, headers=headers, content=content, timeout=timeout
    ) as response:
        streams = "text/event-stream" in response.headers.get("content-type", "")
        if not (response.is_success and streams):
            raise failures.from_response(response, await _start_of(response))
        response.encoding = "utf-8"  # Events always are, whatever the header says.
        async with aclosing(EventSource(response).aiter_sse()) as raw:
            yield _Decoded(raw, response)
            # Only a response that was read to its end leaves its connection open for the next.
            with suppress(TimeoutError, httpx.HTTPError):
                async with asyncio.timeout(1):
                    async for _ in raw:
                        pass


class _Decoded:
    """Not a generator, which would need closing when a reader stops at the last event."""

    def __init__(self, raw: AsyncIterator[ServerSentEvent], response: httpx.Response) -> None:
        self._raw = raw
        self._response = response

    def __aiter__(self) -> Events:
        return self

    async def __anext__(self) -> dict[str, Any]:
        while not (data := (sent := await anext(self._raw)).data.strip()):
            pass
        if self._response.num_bytes_downloaded > MAX_STREAM_BYTES:
            raise ModelError(f"the reply passed {MAX_STREAM_BYTES} bytes. Set max_output_tokens.")
        if data == "[DONE]":
            return DONE
        event: dict[str, Any] = json.loads(data)
        if event.get("error") or "error" in (sent.event, event.get("type")):
            raise failures.from_event(event.get("error") or event)
        return event


async def _start_of(response: httpx.Response) -> str:
    body = b""
    # The status says enough, if the body breaks off.
    with suppress(httpx.HTTPError):
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > MAX_ERROR_BYTES:
                break
    return body.decode(errors="replace")
