"""One POST, whose reply is read as server-sent events or as one JSON object."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

import httpx
from httpx_sse import EventSource

from batonpass.activities.providers import failures
from batonpass.activities.providers.batching import in_batches
from batonpass.activities.providers.connections import TIMEOUT
from batonpass.types.errors import ModelError

Events = AsyncIterator[dict[str, Any]]

EVENT_STREAM = "text/event-stream"
DONE = {"type": "[DONE]"}
"""Stands for the line that ends a Chat Completions stream, which is not JSON."""
MAX_ERROR_BYTES = 2**16
MAX_REPLY_BYTES = 2**28
_HTTPX_DEFAULT_TIMEOUT = httpx.Timeout(5)


@asynccontextmanager
async def post(
    client: httpx.AsyncClient,
    url: httpx.URL,
    headers: httpx.Headers,
    content: bytes,
    *,
    is_watched: bool = False,
) -> AsyncIterator[Events | dict[str, Any]]:
    """The reply's events, or the whole reply, whichever the server chose to send.

    `is_watched` means that a person sees each event as it comes, so none may be held back.
    """
    # Someone who brings a client for its proxy does not mean to give a model five seconds.
    timeout = TIMEOUT if client.timeout == _HTTPX_DEFAULT_TIMEOUT else client.timeout
    async with (
        client.stream("POST", url, headers=headers, content=content, timeout=timeout) as response,
        aclosing(_capped(response)) as chunks,
    ):
        kind = response.headers.get("content-type", "").lower()
        if response.is_success and EVENT_STREAM in kind:
            async with (
                aclosing(chunks if is_watched else in_batches(chunks)) as read,
                aclosing(_events(read)) as events,
            ):
                yield events
                # A connection can be used again only if its response was read to the end.
                with suppress(TimeoutError, httpx.HTTPError, ModelError):
                    async with asyncio.timeout(1):
                        async for _ in chunks:
                            pass
        elif response.is_success and "json" in kind:
            yield _whole(response, b"".join([chunk async for chunk in chunks]))
        else:
            raise failures.from_response(response, await _start_of(chunks))


async def _capped(response: httpx.Response) -> AsyncGenerator[bytes]:
    """The body's bytes. They are counted after decompression and before any parser holds them."""
    size = 0
    async for chunk in response.aiter_bytes():
        size += len(chunk)
        if size > MAX_REPLY_BYTES:
            raise ModelError(f"the reply passed {MAX_REPLY_BYTES} bytes. Set max_output_tokens.")
        yield chunk


async def _events(chunks: AsyncIterator[bytes]) -> AsyncGenerator[dict[str, Any]]:
    # The parser wants a response. This one names no charset, since events are always UTF-8.
    body = httpx.Response(200, headers={"content-type": EVENT_STREAM}, content=chunks)
    async with aclosing(EventSource(body).aiter_sse()) as stream:
        async for sent in stream:
            if (data := sent.data.strip()) == "[DONE]":
                yield DONE
            elif data:
                event = json.loads(data)
                is_error = "error" in (sent.event, event.get("type"))
                yield {"error": event.get("error") or event} if is_error else event


def _whole(response: httpx.Response, body: bytes) -> dict[str, Any]:
    reply = json.loads(body)
    # Gemini wraps its errors in a list. An error beside choices is for the format to judge.
    if not isinstance(reply, dict) or (reply.get("error") and not reply.get("choices")):
        raise failures.from_response(response, body.decode(errors="replace"))
    return reply


async def _start_of(chunks: AsyncIterator[bytes]) -> str:
    body = b""
    # The status says enough, if the body breaks off.
    with suppress(httpx.HTTPError):
        async for chunk in chunks:
            body += chunk
            if len(body) > MAX_ERROR_BYTES:
                break
    return body.decode(errors="replace")
