"""The scripted model: the Responses API on loopback, streamed or not. It prints its base URL.

It shares the machine with the contenders, so it parses no request and finds the cue from the end.
"""

import asyncio
import json
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import count, pairwise
from typing import Any

import uvloop

from benchmarks.script import HELPER_PROMPT, cue, last_cue

Item = dict[str, Any]

TOKENS = 10
USAGE = {
    "input_tokens": 100,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": TOKENS,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 100 + TOKENS,
}
_ids = count()


def reply_to(request: bytes) -> list[Item]:
    match last_cue(request):
        case "look", [left, size] if left:
            return [_call("lookup", left=left, size=size)]
        case "fan", [children]:
            return [_call("helper", input=HELPER_PROMPT) for _ in range(children)]
        case "refund", [0]:
            return [_call("refund")]
        case "refund", [depth]:
            return [_call(f"level{depth - 1}", input=cue("refund", depth - 1))]
    done = sum(map(int, re.findall(rb"<<done (\d+)>>", request)))
    text = {"type": "output_text", "text": cue("done", done), "annotations": []}
    return [_item("message", role="assistant", content=[text])]


def _call(name: str, **arguments: object) -> Item:
    call_id = f"call_{next(_ids)}"
    return _item("function_call", call_id=call_id, name=name, arguments=json.dumps(arguments))


def _item(type: str, **fields: object) -> Item:
    return {"type": type, "id": f"item_{next(_ids)}", "status": "completed", **fields}


def _events(response: Item) -> Iterator[tuple[str, Item]]:
    """A stream in which each item comes as `TOKENS` deltas."""
    begun = {"status": "in_progress", "output": [], "usage": None}
    yield "response.created", {"response": response | begun}
    for index, item in enumerate(response["output"]):
        kind = "output_text" if item["type"] == "message" else "function_call_arguments"
        text = item.get("arguments") or item["content"][0]["text"]
        cuts = [len(text) * token // TOKENS for token in range(TOKENS + 1)]
        yield "response.output_item.added", {"output_index": index, "item": item}
        for start, end in pairwise(cuts):
            yield f"response.{kind}.delta", {"output_index": index, "delta": text[start:end]}
        yield "response.output_item.done", {"output_index": index, "item": item}
    yield "response.completed", {"response": response}


def _response(items: list[Item], streamed: bool) -> bytes:
    head = {"id": f"resp_{next(_ids)}", "object": "response", "created_at": 1, "model": "scripted"}
    response = {**head, "status": "completed", "output": items, "usage": USAGE}
    if streamed:
        media = "text/event-stream"
        body = "".join(
            f"event: {type}\ndata: {json.dumps({'type': type, **fields})}\n\n"
            for type, fields in _events(response)
        )
    else:
        media, body = "application/json", json.dumps(response)
    headers = f"Content-Type: {media}\r\nContent-Length: {len(body)}\r\n"
    return f"HTTP/1.1 200 OK\r\n{headers}\r\n{body}".encode()


async def _converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(EOFError, ConnectionError):
        while True:
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            [length] = re.findall(rb"content-length: (\d+)", head)
            items = reply_to(await reader.readexactly(int(length)))
            writer.write(_response(items, streamed=b"text/event-stream" in head))


async def main() -> None:
    server = await asyncio.start_server(_converse, "127.0.0.1", 0, limit=2**24)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(main())
