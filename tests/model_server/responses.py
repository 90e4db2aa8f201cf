"""The Responses API, with nothing stored."""

from tests.model_server import chat, rules
from tests.model_server.rules import only, require
from tests.model_server.script import Request, ToolCall, Turn

FIELDS = (
    "model input instructions stream store tools tool_choice parallel_tool_calls text temperature "
    "top_p max_output_tokens reasoning include metadata prompt_cache_key"
)


def parse(body, headers):
    only(body, FIELDS)
    model, items = body["model"], body["input"]
    require(items, "'input' must not be empty")
    require(body.get("max_output_tokens", 16) >= 16, "max_output_tokens must be at least 16")
    tools = rules.check_tools(
        [(each["name"], each["parameters"]) for each in body.get("tools", ())]
    )
    format = body.get("text", {}).get("format")
    schema = format and rules.check_strict(format["schema"])

    turns = []
    pairing = rules.Pairing(r".{1,64}")

    def assistant():
        if not turns or turns[-1].role != "assistant":
            pairing.settled()
            turns.append(Turn("assistant"))
        return turns[-1]

    for before, item, after in zip([{}, *items], items, [*items[1:], {}], strict=False):
        if item["type"] != "reasoning" and item.get("id", "").endswith("_r"):
            require(
                before.get("id") == _reasoning_id(item["id"]),
                f"Item {item['id']} was provided without its required 'reasoning' item",
            )
        match item["type"], item.get("role"):
            case "reasoning", _:
                only(item, "type id summary content encrypted_content")
                require(
                    item.get("encrypted_content") == rules.sign(model, item["id"]),
                    "The encrypted content could not be verified",
                )
                require(
                    item["id"] == _reasoning_id(after.get("id", "")),
                    f"Item {item['id']} was provided without its required following item",
                )
                assistant().reasoning += item["summary"][0]["text"]
            case "function_call", _:
                only(item, "type id call_id name arguments status")
                require(item.get("id", "fc").startswith("fc"), "Expected an id that begins with fc")
                arguments = rules.parse_arguments(item["arguments"])
                name = rules.check_name(item["name"])
                assistant().calls.append(ToolCall(name, arguments, item["call_id"]))
                pairing.call(item["call_id"])
            case "function_call_output", _:
                pairing.result(item["call_id"])
                turns.append(_input("tool", item["output"], call_id=item["call_id"]))
            case "message", "assistant":
                assistant().text += _text(item["content"], "output_text")
            case "message", "user":
                pairing.settled()
                turns.append(_input("user", item["content"]))
            case other:
                raise rules.Invalid(f"Invalid item {other}")
    pairing.settled()
    return Request("responses", model, body.get("instructions", ""), turns, tools, schema, body)


def _input(role, content, **fields):
    if isinstance(content, str):
        return Turn(role, content, **fields)
    turn = Turn(role, **fields)
    for part in content:
        if part["type"] == "input_image":
            turn.files.append(rules.parse_data_url(part["image_url"], "image/"))
        elif part["type"] == "input_file":
            turn.files.append(rules.parse_data_url(part["file_data"], "application/pdf"))
        else:
            turn.text += _text([part], "input_text")
    return turn


def _text(content, kind):
    if isinstance(content, str):
        return content
    require(all(part["type"] == kind for part in content), f"Content must be of type {kind}")
    return "".join(part["text"] for part in content)


def _reasoning_id(follower_id):
    """Ids tie a reasoning item to its follower, so that the server need remember nothing."""
    return "rs_" + follower_id.partition("_")[2]


def events(request, reply):
    for number, event in enumerate(_events(request, reply)):
        yield event | {"sequence_number": number}


def _events(request, reply):
    response = {
        "id": rules.fresh("resp"),
        "object": "response",
        "created_at": 1.0,
        "model": request.model,
        "status": "in_progress",
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
    }
    yield {"type": "response.created", "response": response}
    items = _items(request, reply)
    for index, item in enumerate(items):
        at = {"output_index": index}
        blank = {"content": [], "arguments": "", "encrypted_content": "", "status": "in_progress"}
        begun = item | {name: value for name, value in blank.items() if name in item}
        yield {"type": "response.output_item.added", "item": begun, **at}
        if item["type"] == "function_call":
            kind = "response.function_call_arguments.delta"
            for piece in rules.pieces(item["arguments"]):
                yield {"type": kind, "item_id": item["id"], "delta": piece, **at}
        elif item["type"] == "message" and reply.stop != "refusal":
            part = {"item_id": item["id"], "content_index": 0, "logprobs": [], **at}
            for piece in rules.pieces(reply.text):
                yield {"type": "response.output_text.delta", "delta": piece, **part}
        yield {"type": "response.output_item.done", "item": item, **at}
    usage = {
        "input_tokens": reply.input_tokens,
        "output_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens + reply.output_tokens,
        "input_tokens_details": {
            "cached_tokens": reply.cache_read_tokens,
            "cache_write_tokens": reply.cache_write_tokens,
        },
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    ending = {"status": "completed", "output": items, "usage": usage}
    if reply.stop == "length":
        ending |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    yield {"type": f"response.{ending['status']}", "response": response | ending}


def whole(request, reply):
    *_, last = events(request, reply)
    return last["response"]


def _items(request, reply):
    items = []
    if reply.text:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        if reply.stop == "refusal":
            part = {"type": "refusal", "refusal": reply.text}
        message = {"type": "message", "id": rules.fresh("msg"), "role": "assistant"}
        items.append(message | {"status": "completed", "content": [part]})
    items += [
        {
            "type": "function_call",
            "id": rules.fresh("fc"),
            "call_id": rules.id_of(call, "call"),
            "name": call.name,
            "arguments": call.json,
            "status": "completed",
        }
        for call in reply.calls
    ]
    if not reply.reasoning:
        return items
    if items:
        items[0]["id"] += "_r"
    id = _reasoning_id(items[0]["id"]) if items else rules.fresh("rs")
    reasoning = {
        "type": "reasoning",
        "id": id,
        "summary": [{"type": "summary_text", "text": reply.reasoning}],
        "encrypted_content": rules.sign(request.model, id),
    }
    return [reasoning, *items]


error_body = chat.error_body


def error_event(code, message):
    return {"type": "error", "code": code, "message": message, "sequence_number": 2}
