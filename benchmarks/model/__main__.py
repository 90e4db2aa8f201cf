"""The model's HTTP server. `GET /v1/open` gives the number of replies that are under way."""

import asyncio
import json
import re
import resource
import time
from contextlib import closing, suppress

import uvloop

from benchmarks.model import chat, responses
from benchmarks.model.replies import pace, reply_to

JSON, EVENTS = b"application/json", b"text/event-stream"
_replying: set[asyncio.StreamWriter] = set()


async def _converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(EOFError, ConnectionError):
        while True:
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            if head.startswith(b"get /v1/open "):
                _send(writer, JSON, str(len(_replying)))
                continue
            [length] = re.findall(rb"content-length: (\d+)", head)
            request = await reader.readexactly(int(length))
            _replying.add(writer)
            try:
                await _reply(writer, head, request)
            finally:
                _replying.discard(writer)


async def _reply(writer: asyncio.StreamWriter, head: bytes, request: bytes) -> None:
    format = chat if b"/chat/completions " in head else responses
    seconds, words = pace(request)
    parts = reply_to(request, words)
    if not re.search(rb'"stream": ?true', request):
        await asyncio.sleep(seconds)
        _send(writer, JSON, json.dumps(format.whole(parts)))
    elif seconds:
        await _trickle(writer, list(format.events(parts)), seconds)
    else:
        _send(writer, EVENTS, "".join(format.events(parts)))


def _send(writer: asyncio.StreamWriter, media: bytes, body: str) -> None:
    head = b"HTTP/1.1 200 OK\r\nContent-Type: %b\r\nContent-Length: %d\r\n\r\n"
    writer.write(head % (media, len(body)) + body.encode())


async def _trickle(writer: asyncio.StreamWriter, events: list[str], seconds: float) -> None:
    """Each event in a write of its own, evenly spaced, and the last one after `seconds`."""
    began = time.monotonic()
    writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: %b\r\n" % EVENTS)
    writer.write(b"Transfer-Encoding: chunked\r\n\r\n")
    for number, event in enumerate(events, 1):
        await asyncio.sleep(began + seconds * number / len(events) - time.monotonic())
        if writer.is_closing():
            raise ConnectionError
        end = b"0\r\n\r\n" if number == len(events) else b""
        writer.write(b"%x\r\n%b\r\n%b" % (len(event), event.encode(), end))


async def main() -> None:
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    server = await asyncio.start_server(_converse, "127.0.0.1", 0, limit=2**24, backlog=4096)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(main())
