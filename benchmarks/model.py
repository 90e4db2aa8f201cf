"""The scripted model: Chat Completions on loopback, streamed or not. It prints its base URL.

It shares the machine with the contenders, so it parses no request and finds the cue from the end.
"""

import asyncio
import json
import re
from contextlib import closing, suppress
from itertools import count
from typing import Any

from benchmarks.script import HELPER_PROMPT, cue, last_cue

Message = dict[str, Any]

USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
_ids = count()


def reply_to(request: bytes) -> Message:
    match last_cue(request):
        case "look", [left, size] if left:
            return _calls("lookup", left=left, size=size)
        case "fan", [children]:
            return _calls("helper", times=children, input=HELPER_PROMPT)
        case "refund", [0]:
            return _calls("refund")
        case "refund", [depth]:
            return _calls(f"level{depth - 1}", input=cue("refund", depth - 1))
    done = sum(map(int, re.findall(rb"<<done (\d+)>>", request)))
    return {"role": "assistant", "content": cue("done", done)}


def _calls(name: str, times: int = 1, **arguments: object) -> Message:
    function = {"name": name, "arguments": json.dumps(arguments)}
    calls = [
        {"index": index, "id": f"call_{next(_ids)}", "type": "function", "function": function}
        for index in range(times)
    ]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def _response(message: Message, streamed: bool) -> bytes:
    choice = {
        "index": 0,
        "delta" if streamed else "message": message,
        "finish_reason": "tool_calls" if "tool_calls" in message else "stop",
    }
    kind = "chat.completion.chunk" if streamed else "chat.completion"
    head = {"id": f"chat_{next(_ids)}", "object": kind, "created": 1, "model": "scripted"}
    body = json.dumps({**head, "choices": [choice], "usage": USAGE})
    media = "application/json"
    if streamed:
        body, media = f"data: {body}\n\ndata: [DONE]\n\n", "text/event-stream"
    headers = f"Content-Type: {media}\r\nContent-Length: {len(body)}\r\n"
    return f"HTTP/1.1 200 OK\r\n{headers}\r\n{body}".encode()


async def _converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(EOFError, ConnectionError):
        while True:
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            [length] = re.findall(rb"content-length: (\d+)", head)
            message = reply_to(await reader.readexactly(int(length)))
            writer.write(_response(message, streamed=b"text/event-stream" in head))


async def main() -> None:
    server = await asyncio.start_server(_converse, "127.0.0.1", 0, limit=2**24)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
