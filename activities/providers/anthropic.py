"""Anthropic's Messages API."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from batonpass.activities.providers import failures
from batonpass.activities.providers.base import Body, HttpModel
from batonpass.activities.providers.files import Base64, is_image
from batonpass.activities.providers.history import Item, Result
from batonpass.activities.providers.reply import RawReply
from batonpass.activities.providers.schemas import Schema
from batonpass.activities.providers.transport import Events
from batonpass.agents.model import ModelRequest
from batonpass.types.errors import ModelError
from batonpass.types.files import Attachment
from batonpass.types.messages import Call
from batonpass.types.usage import Usage

VERSION = "2026-10-21"
SAMPLING_VERSION = "2023-06-01"
"""The last version that takes `temperature`, `top_p` and `top_k`."""
DEFAULT_MAX_TOKENS = 32_000

_THINKING = ("thinking", "redacted_thinking")
_NO_TOOL = {"name": "none", "description": "Not available.", "input_schema": {"type": "object"}}


class Anthropic(HttpModel):
    """A model behind `/v1/messages`."""

    default_provider = "anthropic"
    path = "/v1/messages"

    def format_headers(self, body: Body) -> dict[str, str]:
        samples = body.keys() & {"temperature", "top_p", "top_k"}
        return {"anthropic-version": SAMPLING_VERSION if samples else VERSION}

    def body(self, request: ModelRequest, instructions: str, schema: Schema | None) -> Body:
        cache = request.settings.extra.get("cache_control", {})
        cache = None if cache is None else {"type": "ephemeral", **cache}
        body: Body = {
            "max_tokens": request.settings.max_output_tokens or DEFAULT_MAX_TOKENS,
            "cache_control": cache,
        }
        if instructions:
            # A second cache mark, here, lets all of an agent's runs share tools and instructions.
            mark = {"cache_control": cache} if cache else {}
            body["system"] = [{"type": "text", "text": instructions, **mark}]
        if request.tools:
            body["tools"] = [
                {
                    "name": each.name,
                    "description": each.description,
                    "input_schema": each.parameters,
                }
                for each in request.tools
            ]
            if not request.settings.parallel_tool_calls:
                body["tool_choice"] = {"type": "auto", "disable_parallel_tool_use": True}
        elif any(message.role == "tool" for message in request.messages):
            # Some hosts of this API refuse earlier calls in a request that defines no tool.
            body |= {"tools": [_NO_TOOL], "tool_choice": {"type": "none"}}
        if schema:
            body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        return body

    def user_items(
        self, results: Sequence[Result], texts: Sequence[str], files: Sequence[Attachment]
    ) -> list[Item]:
        blocks: list[Item] = [
            {
                "type": "tool_result",
                "tool_use_id": result.call_id,
                "content": [{"type": "text", "text": result.text}, *map(_file, result.files)]
                if result.files
                else result.text,
                "is_error": result.is_error,
            }
            for result in results
        ]
        blocks += [{"type": "text", "text": text} for text in texts]
        return [{"role": "user", "content": [*blocks, *map(_file, files)]}]

    def assistant_items(self, text: str, calls: Sequence[Call], state: Any) -> list[Item]:
        uses = [
            {
                "type": "tool_use",
                "id": each.id,
                "name": each.name,
                "input": json.loads(each.arguments),
            }
            for each in calls
        ]
        if state and sum(block["type"] == "tool_use" for block in state) == len(calls):
            rest = iter(uses)
            blocks = [next(rest) if block["type"] == "tool_use" else block for block in state]
        else:
            blocks = [{"type": "text", "text": text}, *uses] if text else uses
        return [{"role": "assistant", "content": blocks}]

    async def read_stream(self, events: Events, body: Body) -> RawReply:
        message: Item = {}
        usage: Item = {}
        blocks: dict[int, Item] = {}
        pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        async for event in events:
            if event.get("error"):
                raise failures.from_event(event["error"])
            match event.get("type"):
                case "message_start":
                    message = event["message"]
                    usage = message.get("usage") or {}
                case "content_block_start":
                    blocks[event["index"]] = event["content_block"]
                case "content_block_delta":
                    for name in ("text", "thinking", "signature", "partial_json"):
                        if name in event["delta"]:
                            pieces[event["index"], name].append(event["delta"][name])
                case "message_delta":
                    message |= event["delta"]
                    # These are totals so far, not increments.
                    usage |= {name: n for name, n in (event.get("usage") or {}).items() if n}
                case "message_stop" if message.get("stop_reason"):
                    for (index, name), parts in pieces.items():
                        blocks[index][name] = (blocks[index].get(name) or "") + "".join(parts)
                    return _reply(message, list(blocks.values()), usage)
        raise failures.cut_short()

    def read_whole(self, reply: Item, body: Body) -> RawReply:
        return _reply(reply, reply["content"], reply.get("usage") or {})


def _file(file: Attachment) -> Item:
    source = {"type": "base64", "media_type": file.media_type, "data": Base64(file)}
    return {"type": "image" if is_image(file) else "document", "source": source}


def _reply(message: Item, blocks: list[Item], usage: Item) -> RawReply:
    read = usage.get("cache_read_input_tokens") or 0
    written = usage.get("cache_creation_input_tokens") or 0
    reply = RawReply(
        text="".join(block["text"] for block in blocks if block["type"] == "text"),
        calls=[
            {
                "provider_id": block.get("id") or "",
                "name": block.get("name") or "",
                "arguments": block.get("partial_json") or json.dumps(block.get("input") or {}),
            }
            for block in blocks
            if block["type"] == "tool_use"
        ],
        usage=Usage(
            input_tokens=(usage.get("input_tokens") or 0) + read + written,
            output_tokens=usage.get("output_tokens") or 0,
            cache_read_tokens=read,
            cache_write_tokens=written,
        ),
        state=_state(blocks),
        id=message.get("id"),
        model=message.get("model"),
    )
    match reason := message["stop_reason"]:
        case "end_turn" | "stop_sequence" | "tool_use":
            reply.announces_calls = reason == "tool_use"
        case "max_tokens" | "pause_turn":
            reply.stop = "length"
        case "refusal":
            reply.stop = "refusal"
            reply.text = (message.get("stop_details") or {}).get("explanation") or reply.text
        case "model_context_window_exceeded":
            raise failures.out_of_context()
        case "schema_enforcement_failed":
            raise ModelError("the reply did not fit the output schema", retryable=True)
        case _:
            raise failures.stopped(reason)
    return reply


def _state(blocks: list[Item]) -> list[Item] | None:
    """The blocks in their order, if any is thinking. A call's content is in the transcript."""
    kept = [
        {"type": "tool_use"} if block["type"] == "tool_use" else block
        for block in blocks
        if block["type"] in (*_THINKING, "tool_use") or block.get("text", "").strip()
    ]
    while kept and kept[-1]["type"] in _THINKING:  # A message may not end in thinking.
        kept.pop()
    return kept if any(block["type"] in _THINKING for block in kept) else None
