"""Chat Completions. A model whose name starts with `gemini` or `deepseek` has their rules too."""

from tests.model_server import rules
from tests.model_server.rules import only, require
from tests.model_server.script import Request, ToolCall, Turn

FIELDS = (
    "model messages stream stream_options tools tool_choice parallel_tool_calls response_format "
    "temperature top_p max_tokens max_completion_tokens seed stop reasoning_effort metadata user "
    "prompt_cache_key"
)


def parse(body, headers):
    only(body, FIELDS)
    model = body["model"]
    require(body.get("stream") or "stream_options" not in body, "stream_options needs stream")
    require(body.get("tools") != [], "'tools' must not be empty")
    require("tools" in body or "parallel_tool_calls" not in body, "parallel_tool_calls needs tools")
    functions = [tool["function"] for tool in body.get("tools", ())]
    tools = rules.check_tools([(each["name"], each["parameters"]) for each in functions])
    schema = None
    if "response_format" in body:
        require(not model.startswith("deepseek"), "This response_format type is unavailable")
        schema = rules.check_strict(body["response_format"]["json_schema"]["schema"])

    instructions, turns = "", []
    pairing = rules.Pairing(r".{1,40}")
    for message in body["messages"]:
        role = message["role"]
        if role == "tool":
            pairing.result(message["tool_call_id"])
        else:
            pairing.settled()
        if role == "assistant":
            turns.append(_assistant(message, model, pairing))
            continue
        if role == "user" and isinstance(message["content"], list):
            turns.append(_user_with_files(message["content"]))
            continue
        require(isinstance(message["content"], str), "Invalid value for 'content'")
        if role == "system":
            instructions += message["content"]
        else:
            require(role in ("user", "tool"), f"Invalid role {role!r}")
            turns.append(Turn(role, message["content"], call_id=message.get("tool_call_id", "")))
    pairing.settled()
    require(turns, "'messages' must not be empty")
    return Request("chat", model, instructions, turns, tools, schema, body)


def _user_with_files(parts):
    turn = Turn("user", "\n\n".join(part["text"] for part in parts if part["type"] == "text"))
    for part in parts:
        if part["type"] == "image_url":
            turn.files.append(rules.parse_data_url(part["image_url"]["url"], "image/"))
        elif part["type"] != "text":
            turn.files.append(rules.parse_data_url(part["file"]["file_data"], "application/pdf"))
    return turn


def _assistant(message, model, pairing):
    fields = "role content tool_calls reasoning_content reasoning reasoning_details"
    only(message, fields + " extra_content" * model.startswith("gemini"))
    require(message.get("tool_calls") != [], "'tool_calls' must not be empty")
    calls = message.get("tool_calls", [])
    require(message.get("content") or calls, "An assistant message needs content or tool_calls")
    turn = Turn("assistant", message["content"] or "", [], message.get("reasoning_content", ""))
    for call in calls:
        only(call, "id type function" + " extra_content" * model.startswith("gemini"))
        pairing.call(call["id"])
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        turn.calls.append(
            ToolCall(rules.check_name(name), rules.parse_arguments(arguments), call["id"])
        )
    if calls and model.startswith("deepseek"):
        require("reasoning_content" in message, "reasoning_content must be passed back")
    if calls and model.startswith("gemini"):
        signature = calls[0].get("extra_content", {}).get("google", {}).get("thought_signature")
        valid = (rules.sign(model, turn.calls[0].name), "skip_thought_signature_validator")
        require(signature in valid, "Function call is missing a valid thought_signature")
    return turn


def events(request, reply):
    base = {
        "id": rules.fresh("chatcmpl"),
        "object": "chat.completion.chunk",
        "created": 1,
        "model": request.model,
    }

    def chunk(finish_reason=None, **delta):
        return base | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    yield chunk(role="assistant", content="")
    for piece in rules.pieces(reply.reasoning):
        yield chunk(reasoning_content=piece)
    for piece in rules.pieces(reply.text):
        yield chunk(refusal=piece) if reply.stop == "refusal" else chunk(content=piece)
    for index, call in enumerate(reply.calls):
        start = _call(request, index, call) | {"function": {"name": call.name, "arguments": ""}}
        yield chunk(tool_calls=[start | {"index": index}])
        for piece in rules.pieces(call.json):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
    yield chunk(_finish_reason(reply))
    if request.body.get("stream_options", {}).get("include_usage"):
        yield base | {"choices": [], "usage": _usage(reply)}
    yield "[DONE]"


def whole(request, reply):
    message = {
        "role": "assistant",
        "refusal" if reply.stop == "refusal" else "content": reply.text or None,
        "reasoning_content": reply.reasoning or None,
        "tool_calls": [_call(request, *each) for each in enumerate(reply.calls)] or None,
    }
    return {
        "id": rules.fresh("chatcmpl"),
        "object": "chat.completion",
        "created": 1,
        "model": request.model,
        "choices": [{"index": 0, "message": message, "finish_reason": _finish_reason(reply)}],
        "usage": _usage(reply),
    }


def _call(request, index, call):
    function = {"name": call.name, "arguments": call.json}
    written = {"id": rules.id_of(call, "call"), "type": "function", "function": function}
    if index == 0 and request.model.startswith("gemini"):
        signature = rules.sign(request.model, call.name)
        written["extra_content"] = {"google": {"thought_signature": signature}}
    return written


def _finish_reason(reply):
    return "length" if reply.stop == "length" else "tool_calls" if reply.calls else "stop"


def _usage(reply):
    return {
        "prompt_tokens": reply.input_tokens,
        "completion_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens + reply.output_tokens,
        "prompt_tokens_details": {
            "cached_tokens": reply.cache_read_tokens,
            "cache_write_tokens": reply.cache_write_tokens,
        },
    }


def error_body(code, message):
    return {"error": {"message": message, "type": code, "param": None, "code": code}}


error_event = error_body
