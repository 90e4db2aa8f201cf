"""The habits of the hosts that copy Chat Completions."""

import pytest

from batonpass.types.errors import ModelError
from tests.activities.providers.conversation import Conversation, asking
from tests.model_server import Raw, Reply, ToolCall, in_order


def chunk(delta, finish_reason="stop", **fields):
    return Raw(
        [{"choices": [{"delta": delta, "finish_reason": finish_reason}], **fields}, "[DONE]"]
    )


async def test_only_the_text_parts_of_a_list_are_the_answer(server):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Let me see."}]}
    parts = [thinking, {"type": "text", "text": "It is "}, {"type": "text", "text": "four."}]
    server.respond = in_order(chunk({"content": parts}))
    assert (await server.model().complete(asking())).text == "It is four."


@pytest.mark.parametrize(
    ("fields", "output"),
    [
        ({"usage": {"prompt_tokens": 7, "completion_tokens": 2, "total_tokens": 70}}, 63),
        ({"usage": {"prompt_tokens": 7, "completion_tokens": 2}}, 2),
        ({"x_groq": {"usage": {"prompt_tokens": 7, "completion_tokens": 3}}}, 3),
    ],
)
async def test_tokens_are_counted_wherever_they_are_stated(server, fields, output):
    server.respond = in_order(chunk({"content": "Four."}, **fields))
    usage = (await server.model().complete(asking())).usage
    assert (usage.input_tokens, usage.output_tokens) == (7, output)


@pytest.mark.parametrize(
    ("reason", "fields", "stop"),
    [
        ("eos", {}, "end"),
        ("STOP", {}, "end"),
        ("MAX_TOKENS", {}, "length"),
        ("length", {"error": {"code": 400, "message": "Out of tokens."}}, "length"),
        ("content_filter: RECITATION", {}, "refusal"),
        ("sensitive", {}, "refusal"),
    ],
)
async def test_other_hosts_finish_reasons_are_understood(server, reason, fields, stop):
    server.respond = in_order(chunk({"content": "Four"}, reason, **fields))
    reply = await server.model().complete(asking())
    assert (reply.text, reply.stop) == ("Four", stop)


async def test_a_conversation_that_ollama_has_cut_is_an_overflow(server):
    server.respond = in_order(Reply("Yes.", input_tokens=3100), Reply("What?", input_tokens=2048))
    long = asking("word " * 3000)
    assert (await server.model("ollama").complete(long)).text == "Yes."
    with pytest.raises(ModelError, match="OLLAMA_CONTEXT_LENGTH") as caught:
        await server.model("ollama").complete(long)
    assert caught.value.context_overflow


async def test_a_signature_on_geminis_message_goes_back(server):
    extra = {"google": {"thought_signature": "c2lnbmVk"}}
    server.respond = in_order(chunk({"content": "Four.", "extra_content": extra}))
    conversation = Conversation()
    for _ in range(2):
        await conversation.turn(server.model("gemini"))
    assert server.requests[-1].body["messages"][2]["extra_content"] == extra


@pytest.mark.parametrize(("name", "kept"), [("google/gemini-3", True), ("anthropic/claude", False)])
async def test_openrouter_gets_geminis_signature_even_after_a_change(server, name, kept):
    too_long = "tool_" + "x" * 40
    signature = {"type": "reasoning.encrypted", "data": "c2lnbmVk", "id": too_long}
    call = {"id": too_long, "function": {"name": "get_weather", "arguments": "{}"}}
    server.respond = in_order(chunk({"tool_calls": [call], "reasoning_details": [signature]}))
    conversation, model = Conversation(), server.model("openrouter", name)
    await conversation.turn(model)
    await conversation.turn(model, instructions="Be thorough.")
    said = server.requests[-1].body["messages"][2]
    expected = [signature | {"id": said["tool_calls"][0]["id"]}]
    assert said.get("reasoning_details") == (expected if kept else None)


async def test_another_models_call_gets_a_placeholder_for_gemini_on_openrouter(server):
    server.respond = in_order(Reply(calls=[ToolCall("get_weather")]))
    conversation = Conversation()
    await conversation.turn(server.model("anthropic"))
    await conversation.turn(server.model("openrouter", "google/gemini-3"))
    [detail] = server.requests[-1].body["messages"][2]["reasoning_details"]
    assert detail["data"] == "skip_thought_signature_validator"
