"""A reply in the format of the Responses API."""

import json
from collections.abc import Iterator
from typing import Any

from benchmarks.model.replies import Part, ids

USAGE = {
    "input_tokens": 100,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 10,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 110,
}


def whole(parts: list[Part]) -> dict[str, Any]:
    head = {"id": f"resp_{next(ids)}", "object": "response", "created_at": 1, "model": "scripted"}
    return {**head, "status": "completed", "output": list(map(_item, parts)), "usage": USAGE}


def events(parts: list[Part]) -> Iterator[str]:
    response = whole(parts)
    begun = {"status": "in_progress", "output": [], "usage": None}
    yield _event("created", response=response | begun)
    for index, (part, item) in enumerate(zip(parts, response["output"], strict=True)):
        kind = "function_call_arguments" if part.tool else "output_text"
        yield _event("output_item.added", output_index=index, item=item)
        for delta in part.deltas:
            yield _event(f"{kind}.delta", output_index=index, delta=delta)
        yield _event("output_item.done", output_index=index, item=item)
    yield _event("completed", response=response)


def _item(part: Part) -> dict[str, Any]:
    item = {"id": f"item_{part.id}", "status": "completed"}
    if part.tool:
        call = {"call_id": f"call_{part.id}", "name": part.tool, "arguments": part.text}
        return {"type": "function_call", **item, **call}
    text = {"type": "output_text", "text": part.text, "annotations": []}
    return {"type": "message", **item, "role": "assistant", "content": [text]}


def _event(kind: str, **fields: object) -> str:
    type = f"response.{kind}"
    return f"event: {type}\ndata: {json.dumps({'type': type, **fields})}\n\n"
