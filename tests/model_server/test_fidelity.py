"""The server is only worth testing against if the official SDKs agree with it."""

import anthropic
import httpx
import openai
import pytest
from anthropic.types import Message, RawMessageStreamEvent
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from tests.model_server import API_KEY, ModelServer, Reply, Request, StreamError, ToolCall, in_order
from tests.model_server.server import ROUTES

CHAT, RESPONSES, MESSAGES = ROUTES
HELLO = {"role": "user", "content": "Hello"}
FULL = Reply("Looking.", [ToolCall("find", {"q": "é"})], reasoning="Hm.", cache_read_tokens=3)


@pytest.fixture
def server():
    with ModelServer(in_order(FULL)) as server:
        yield server


@pytest.mark.parametrize(
    ("path", "event_type"),
    [
        (CHAT, ChatCompletionChunk),
        (RESPONSES, ResponseStreamEvent),
        (MESSAGES, RawMessageStreamEvent),
    ],
    ids=ROUTES,
)
def test_every_event_fits_the_sdks_types(path, event_type):
    adapter = TypeAdapter(event_type)
    body = {"messages": [HELLO], "stream_options": {"include_usage": True}}
    request = Request("", "m", "", [], [], None, body)
    for reply in (FULL, Reply("No.", stop="refusal"), Reply("Once", stop="length")):
        events = list(ROUTES[path].events(request, reply))
        # The SDKs consume these two themselves.
        typed = [event for event in events if event not in ("[DONE]", {"type": "ping"})]
        assert len(typed) > 3
        for event in typed:
            adapter.validate_python(event, strict=True)


@pytest.mark.parametrize(
    ("path", "kind"), [(CHAT, ChatCompletion), (RESPONSES, Response), (MESSAGES, Message)]
)
def test_a_whole_reply_fits_the_sdks_types(path, kind):
    request = Request("", "m", "", [], [], None, {"messages": [HELLO]})
    assert kind.model_validate(ROUTES[path].whole(request, FULL), strict=True).model == "m"


def test_openais_sdk_reads_both_of_its_formats(server):
    with openai.OpenAI(base_url=server.url, api_key=API_KEY) as client:
        with client.chat.completions.stream(model="m", messages=[HELLO]) as stream:
            message = stream.get_final_completion().choices[0].message
        assert message.content == "Looking."
        assert message.tool_calls[0].function.arguments == FULL.calls[0].json

        asked = {"model": "m", "input": [{"type": "message", **HELLO}], "stream": True}
        *_, last = client.responses.create(**asked)
        assert last.response.output_text == "Looking."
        assert last.response.output[-1].arguments == FULL.calls[0].json

        server.respond = in_order(StreamError("Oops"))
        with pytest.raises(openai.APIError, match="Oops"):
            list(client.chat.completions.create(model="m", messages=[HELLO], stream=True))


def test_anthropics_sdk_reads_its_format(server):
    asked = {"model": "m", "max_tokens": 9, "messages": [HELLO]}
    with anthropic.Anthropic(base_url=server.url.removesuffix("/v1"), api_key=API_KEY) as client:
        with client.messages.stream(**asked) as stream:
            thinking, text, call = stream.get_final_message().content
        assert (thinking.thinking, text.text, call.input) == ("Hm.", "Looking.", {"q": "é"})

        server.respond = in_order(StreamError("Oops"))
        with pytest.raises(anthropic.APIError, match="Oops"):
            list(client.messages.create(**asked, stream=True))


def chat_call(id="a", arguments="{}"):
    call = {"id": id, "type": "function", "function": {"name": "f", "arguments": arguments}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def blocks(role, *content):
    return {"role": role, "content": list(content)}


CHAT_RESULT = {"role": "tool", "tool_call_id": "a", "content": "ok"}
CALL_ITEM = {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "foreign"}
TOOLS = [{"name": "f", "input_schema": {"type": "object"}}]
USE = blocks("assistant", {"type": "tool_use", "id": "a", "name": "f", "input": {}})
RESULT = blocks("user", {"type": "tool_result", "tool_use_id": "a", "content": "ok"})
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "foreign"}


@pytest.mark.parametrize(
    ("path", "body", "reason"),
    [
        (CHAT, {"messages": [HELLO, chat_call(), HELLO]}, "No result"),
        (CHAT, {"messages": [HELLO, CHAT_RESULT]}, "No call"),
        (CHAT, {"messages": [HELLO, chat_call("a" * 41)]}, "Invalid call id"),
        (CHAT, {"messages": [HELLO, chat_call(arguments="{"), CHAT_RESULT]}, "parse"),
        (CHAT, {"messages": [HELLO], "parallel_tool_calls": False}, "needs tools"),
        (CHAT, {"model": "gemini", "messages": [HELLO, chat_call()]}, "thought_signature"),
        (CHAT, {"model": "deepseek", "messages": [HELLO, chat_call()]}, "reasoning_content"),
        (RESPONSES, {"input": [CALL_ITEM]}, "No result"),
        (RESPONSES, {"input": [CALL_ITEM | {"id": "fc_1_r"}]}, "required 'reasoning'"),
        (RESPONSES, {"input": [REASONING, CALL_ITEM]}, "could not be verified"),
        (RESPONSES, {"input": [CALL_ITEM], "max_tokens": 9}, "Unknown"),
        (MESSAGES, {"messages": [HELLO], "temperature": 0}, "Unknown"),
        (MESSAGES, {"messages": [{"role": "user", "content": " "}]}, "whitespace"),
        (MESSAGES, {"messages": [HELLO, USE, RESULT]}, "must define tools"),
        (MESSAGES, {"messages": [HELLO, USE, RESULT, USE, RESULT], "tools": TOOLS}, "unique"),
        (
            MESSAGES,
            {"messages": [HELLO, blocks("assistant", THOUGHT, *USE["content"]), RESULT]},
            "different conversation",
        ),
    ],
)
def test_it_refuses_what_the_real_servers_refuse(server, path, body, reason):
    required = {"model": "m", "stream": True} | ({"max_tokens": 9} if path == MESSAGES else {})
    headers = {"Authorization": f"Bearer {API_KEY}", "anthropic-version": "2026-10-21"}
    url = server.url.removesuffix("/v1") + path
    response = httpx.post(url, json=required | body, headers=headers)
    assert response.status_code == 400
    assert reason in response.json()["error"]["message"]
