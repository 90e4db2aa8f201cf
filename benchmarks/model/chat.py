"""A reply in the format of Chat Completions."""

import json
from collections.abc import Iterator
from functools import cache
from typing import Any

from benchmarks.model.replies import Part

HEAD = {"id": "chatcmpl-scripted", "created": 1, "model": "scripted"}
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


def whole(parts: list[Part]) -> dict[str, Any]:
    if parts[0].tool:
        said = {"content": None, "tool_calls": [_call(part, part.text) for part in parts]}
    else:
        said = {"content": parts[0].text}
    choice = {"index": 0, "message": {"role": "assistant", **said}, "finish_reason": _reason(parts)}
    return {**HEAD, "object": "chat.completion", "choices": [choice], "usage": USAGE}


def events(parts: list[Part]) -> Iterator[str]:
    yield _delta({"role": "assistant"})
    for index, part in enumerate(parts):
        if part.tool:
            yield _delta({"tool_calls": [{"index": index, **_call(part, "")}]})
            for delta in part.deltas:
                yield _delta({"tool_calls": [{"index": index, "function": {"arguments": delta}}]})
        else:
            yield from map(_text, part.deltas)
    yield _delta({}, _reason(parts)) + _chunk(choices=[], usage=USAGE) + "data: [DONE]\n\n"


def _call(part: Part, arguments: str) -> dict[str, Any]:
    function = {"name": part.tool, "arguments": arguments}
    return {"id": f"call_{part.id}", "type": "function", "function": function}


def _reason(parts: list[Part]) -> str:
    return "tool_calls" if parts[0].tool else "stop"


@cache
def _text(delta: str) -> str:
    return _delta({"content": delta})


def _delta(delta: dict[str, Any], reason: str | None = None) -> str:
    return _chunk(choices=[{"index": 0, "delta": delta, "finish_reason": reason}])


def _chunk(**fields: object) -> str:
    return f"data: {json.dumps({**HEAD, 'object': 'chat.completion.chunk', **fields})}\n\n"
