"""The Messages API, with thinking bound to all that came before it."""

import json

from tests.model_server import rules
from tests.model_server.rules import only, require
from tests.model_server.script import Request, ToolCall, Turn

FIELDS = (
    "model messages max_tokens system stream tools tool_choice thinking output_config "
    "cache_control metadata stop_sequences"
)
STOP_REASONS = {"end": "end_turn", "length": "max_tokens", "refusal": "refusal"}


def parse(body, headers):
    version = headers.get("anthropic-version")
    require(version in ("2023-06-01", "2026-10-21"), "anthropic-version: header is required")
    only(body, FIELDS + " temperature top_p top_k" * (version == "2023-06-01"))
    require(body["max_tokens"] > 0, "max_tokens: must be positive")
    require("tools" in body or "tool_choice" not in body, "tool_choice needs tools")
    defined = [(tool["name"], tool["input_schema"]) for tool in body.get("tools", ())]
    tools = rules.check_tools(defined)
    format = body.get("output_config", {}).get("format")
    schema = format and rules.check_strict(format["schema"])
    instructions = "".join(map(_text, _blocks(body.get("system", []))))

    messages, turns = body["messages"], []
    require(messages and messages[0]["role"] == "user", "The first message must be the user's")
    require(messages[-1]["role"] == "user", "This model does not support assistant prefill")
    pairing = rules.Pairing(r"[A-Za-z0-9_-]+")
    for index, message in enumerate(messages):
        require(message["content"], f"messages.{index}: must have non-empty content")
        if message["role"] == "assistant":
            pairing.settled()
            turns.append(_assistant(body, index, pairing))
            require(tools or not turns[-1].calls, "Requests with tool_use must define tools")
            continue
        for block in _blocks(message["content"]):
            if block["type"] == "tool_result":
                pairing.result(block["tool_use_id"])
                text, failed = block["content"], block.get("is_error", False)
                files = []
                if isinstance(text, list):
                    files = [_file(part) for part in text if part["type"] != "text"]
                    text = "".join(part["text"] for part in text if part["type"] == "text")
                require(text or not failed, "An error cannot be empty")
                turns.append(Turn("tool", text, call_id=block["tool_use_id"], is_error=failed))
                turns[-1].files = files
            elif block["type"] in ("image", "document"):
                pairing.settled()
                turns[-1].files.append(_file(block))
            else:
                pairing.settled()
                turns.append(Turn("user", _text(block)))
        pairing.settled()
    if body.get("tool_choice") == {"type": "none"}:
        tools = []
    return Request("anthropic", body["model"], instructions, turns, tools, schema, body)


def _assistant(body, index, pairing):
    turn = Turn("assistant")
    blocks = _blocks(body["messages"][index]["content"])
    require(blocks[-1]["type"] != "thinking", "The final block cannot be `thinking`")
    for block in blocks:
        if block["type"] == "thinking":
            require(
                block["signature"] == _signature(body, index, block["thinking"]),
                f"messages.{index}: Invalid `signature` in `thinking` block. "
                "The block is bound to a different conversation.",
            )
            turn.reasoning += block["thinking"]
        elif block["type"] == "tool_use":
            only(block, "type id name input")
            require(isinstance(block["input"], dict), "input: must be an object")
            pairing.call(block["id"])
            turn.calls.append(
                ToolCall(rules.check_name(block["name"]), block["input"], block["id"])
            )
        else:
            turn.text += _text(block)
    return turn


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(block):
    require(block["type"] == "text", f"Unexpected block {block['type']!r}")
    require(block["text"].strip(), "Text content blocks must contain non-whitespace text")
    return block["text"]


def _file(block):
    source = block["source"]
    is_pdf = source["media_type"] == "application/pdf"
    require(block["type"] == ("document" if is_pdf else "image"), "The block's type is wrong")
    return rules.parse_file(source["media_type"], source["data"])


def _signature(body, index, thinking):
    return rules.sign(body.get("system"), body.get("tools"), body["messages"][:index], thinking)


def events(request, reply):
    cached = reply.cache_read_tokens + reply.cache_write_tokens
    message = {
        "id": rules.fresh("msg"),
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": [],
        "usage": {
            "input_tokens": reply.input_tokens - cached,
            "cache_read_input_tokens": reply.cache_read_tokens,
            "cache_creation_input_tokens": reply.cache_write_tokens,
            "output_tokens": 1,
        },
    }
    yield {"type": "message_start", "message": message}
    yield {"type": "ping"}
    for index, (block, deltas) in enumerate(_content(request, reply)):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = "tool_use" if reply.calls and reply.stop == "end" else STOP_REASONS[reply.stop]
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": reason},
        "usage": {"output_tokens": reply.output_tokens},
    }
    yield {"type": "message_stop"}


def whole(request, reply):
    start, *_, ending, _ = events(request, reply)
    message = start["message"] | ending["delta"]
    message["usage"] |= ending["usage"]
    for block, deltas in _content(request, reply):
        for name in block.keys() & {"text", "thinking", "signature"}:
            block[name] = "".join(delta.get(name, "") for delta in deltas)
        if block["type"] == "tool_use":
            block["input"] = json.loads("".join(each["partial_json"] for each in deltas) or "{}")
        message["content"].append(block)
    return message


def _content(request, reply):
    def deltas(kind, name, text):
        return [{"type": f"{kind}_delta", name: piece} for piece in rules.pieces(text)]

    if reply.reasoning:
        signature = _signature(request.body, len(request.body["messages"]), reply.reasoning)
        signed = {"type": "signature_delta", "signature": signature}
        block = {"type": "thinking", "thinking": "", "signature": ""}
        yield block, [*deltas("thinking", "thinking", reply.reasoning), signed]
    if reply.text:
        yield {"type": "text", "text": ""}, deltas("text", "text", reply.text)
    for call in reply.calls:
        block = {"type": "tool_use", "id": rules.id_of(call, "toolu"), "name": call.name}
        yield block | {"input": {}}, deltas("input_json", "partial_json", call.json)


def error_body(code, message):
    kind = "api_error" if code == "server_error" else code
    return {"type": "error", "error": {"type": kind, "message": message}}


error_event = error_body
