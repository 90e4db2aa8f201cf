"""What every format does alike, and then each one's own."""

import json
from collections.abc import Iterator

import pytest
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import TypeAdapter

from batonpass import Agent
from batonpass.activities.providers.schemas import acceptable
from batonpass.agents.model import ModelSettings, ToolSpec
from batonpass.types.errors import ModelError
from batonpass.types.messages import Call
from batonpass.types.usage import Usage
from tests.activities.providers.conversation import WEATHER, Conversation, asking
from tests.model_server import Raw, Reply, Status, ToolCall, Turn, in_order
from tests.model_server.server import ROUTES

OSLO = ToolCall("get_weather", {"city": "Oslo"}, id="call_1")


@pytest.mark.parametrize("stream", [True, False])
async def test_text_calls_and_usage_are_read(server, model, stream):
    usage = {"input_tokens": 90, "cache_read_tokens": 60, "cache_write_tokens": 20}
    text = "Tromsø 🌧\u2028\n\ndata: [DONE]"
    server.respond = in_order(Reply(text, [OSLO, ToolCall("now", "", id="")], **usage))

    reply = await model.complete(
        asking(text, tools=[WEATHER], settings=ModelSettings(stream=stream))
    )

    assert (reply.text, reply.stop, reply.native) == (text, "end", None)
    assert reply.calls == [
        Call(name="get_weather", arguments='{"city": "Oslo"}', provider_id="call_1"),
        Call(name="now", arguments="{}"),
    ]
    assert reply.usage == Usage(output_tokens=5, **usage)
    assert reply.response_id
    assert reply.response_model == model.model
    [seen] = server.requests
    assert (seen.instructions, seen.tools) == ("Be brief.", ["get_weather"])
    assert seen.messages == [Turn("user", text)]
    assert seen.body["stream"] is stream


@pytest.mark.parametrize("stop", ["length", "refusal"])
async def test_a_whole_reply_keeps_its_reasoning_and_its_stop(server, model, stop):
    server.respond = in_order(Reply(calls=[OSLO], reasoning="Hm."), Reply("So", stop=stop))
    conversation, settings = Conversation(), ModelSettings(stream=False)
    await conversation.turn(model, settings=settings)
    reply = await conversation.turn(model, settings=settings)
    assert (reply.text, reply.stop) == ("So", stop)
    assert server.requests[-1].messages[1].reasoning == "Hm."


async def test_a_whole_reply_is_read_though_a_stream_was_asked_for(server, model):
    def ignore_stream(request):
        return Status(200, ROUTES[request.path].whole(request, Reply(calls=[OSLO, OSLO])))

    server.respond = ignore_stream
    assert [call.name for call in (await model.complete(asking())).calls] == ["get_weather"] * 2


@pytest.mark.parametrize(
    ("written", "answer"),
    [
        ("<think>Is it {}?</think>\n\nYes.", "Yes."),
        ("\n<think>\n</think>Write </think> to close it.", "Write </think> to close it."),
        ("The template opened the tag.\n</think>\nYes.", "Yes."),
        ("Use\n<think>\n</think>\nlike so.", "Use\n<think>\n</think>\nlike so."),
        ("It ends with </think>.", "It ends with </think>."),
    ],
)
async def test_thinking_before_an_answer_is_not_part_of_it(server, written, answer):
    server.respond = in_order(written)
    assert (await server.model().complete(asking())).text == answer


async def test_a_run_goes_on_after_replies_that_are_only_thinking(serve, server, model):
    server.respond = in_order(Reply(reasoning="Hm."), "<think>Hm.</think>", "Yes.")
    async with serve(Agent("A"), model=model) as client:
        result = await (await client.start("A", "Well?")).result()
    assert (result.status, result.output, result.usage.tokens) == ("done", "Yes.", 45)


async def test_a_reply_cut_while_it_thinks_has_no_text(server):
    server.respond = in_order(Reply("<think>First, I", stop="length"))
    reply = await server.model().complete(asking())
    assert (reply.text, reply.stop) == ("", "length")


async def test_a_schema_that_combines_others_is_sent_as_one_object(server, model):
    def branch(kind, field):
        fields = {"kind": {"const": kind}, field: {"type": "string"}}
        return {"properties": fields, "required": ["kind", field]}

    schema = {
        "allOf": [{"properties": {"amount": {"type": "integer"}}, "required": ["amount"]}],
        "oneOf": [branch("card", "number"), {"$ref": "#/$defs/bank"}],
        "$defs": {"bank": branch("bank", "iban") | {"allOf": [{"$ref": "#/$defs/bank"}]}},
    }
    tool = ToolSpec("pay", "Pay.", schema)
    await model.complete(asking(tools=[tool]))
    sent = acceptable(tool)
    assert json.dumps(sent.parameters) in json.dumps(server.requests[0].body)
    assert sent.parameters["properties"].keys() == {"amount", "kind", "number", "iban"}
    assert sent.parameters["properties"]["kind"] == {
        "anyOf": [{"const": "card"}, {"const": "bank"}]
    }
    assert sent.parameters["required"] == ["amount", "kind"]
    assert "oneOf" in sent.description and "oneOf" in tool.parameters


async def test_a_refusal_is_not_an_answer(server, model):
    server.respond = in_order(Reply("I cannot help.", stop="refusal"))
    reply = await model.complete(asking())
    assert (reply.stop, reply.text) == ("refusal", "I cannot help.")


async def test_a_reply_cut_at_the_limit_keeps_its_broken_call(server, model):
    cut = Reply(calls=[ToolCall("get_weather", '{"city": "Os')], reasoning="Hm.", stop="length")
    server.respond = in_order(cut, "Sorry.")
    conversation = Conversation()

    reply = await conversation.turn(model, then="It was cut off.")
    await conversation.turn(model)

    assert (reply.stop, reply.calls[0].arguments) == ("length", '{"city": "Os')
    _, said, result = server.requests[-1].messages
    assert said.calls[0].arguments == {}
    assert result.text == ("It was cut off." if result.is_error else "Error: It was cut off.")


async def test_surrogates_are_joined_or_replaced(server, model):
    # The server sends this as three deltas, which part the pair.
    broken = Reply("a\ud83d\ude00b\udc00", [ToolCall("f\ud800", '{"a": "\ud800"}', id="\ud800")])
    server.respond = in_order(broken)
    reply = await model.complete(asking(instructions="From a file name: \udcff"))
    assert reply.text == "a😀b\ufffd"
    assert reply.calls == [Call(name="f\ufffd", arguments='{"a": "\ufffd"}', provider_id="\ufffd")]


@pytest.mark.parametrize(
    ("provider", "expected"),
    [
        ("openai-chat", {"max_completion_tokens": 99, "parallel_tool_calls": False}),
        ("ollama", {"max_tokens": 99}),
        ("deepseek", {"max_tokens": 99}),
        ("openrouter", {"max_tokens": 99}),
        ("openai", {"max_output_tokens": 99, "parallel_tool_calls": False, "store": False}),
        (
            "anthropic",
            {
                "max_tokens": 99,
                "tool_choice": {"type": "auto", "disable_parallel_tool_use": True},
                "cache_control": {"type": "ephemeral"},
            },
        ),
    ],
)
async def test_settings_go_under_each_providers_names(server, model, expected):
    settings = ModelSettings(
        temperature=0, top_p=0.5, max_output_tokens=99, parallel_tool_calls=False
    )
    await model.complete(asking(tools=[WEATHER], settings=settings))
    await model.complete(asking(settings=settings, instructions=" "))
    expected = expected | {"temperature": 0, "top_p": 0.5}
    assert {name: server.requests[0].body[name] for name in expected} == expected
    assert server.requests[1].instructions == ""


async def test_extra_is_merged_deeply_and_none_removes_a_field(server):
    extra = {"output_config": {"effort": "low"}, "cache_control": None}
    schema = {"type": "object", "properties": {}}
    model = server.model("anthropic", structured_output=True)
    await model.complete(asking(settings=ModelSettings(extra=extra), output_schema=schema))
    body = server.requests[0].body
    assert body["output_config"].keys() == {"effort", "format"}
    assert "cache_control" not in json.dumps(body)


async def test_extra_that_is_not_json_is_a_permanent_error(model):
    with pytest.raises(ModelError, match=r"settings .* not JSON") as caught:
        await model.complete(asking(settings=ModelSettings(extra={"stop": {"a set"}})))
    assert not caught.value.retryable


@pytest.mark.parametrize(
    ("provider", "params"),
    [
        ("openai-chat", CompletionCreateParamsStreaming),
        ("openai", ResponseCreateParamsStreaming),
        ("anthropic", MessageCreateParamsStreaming),
    ],
)
async def test_requests_fit_the_sdks_types(server, provider, params):
    server.respond = in_order(Reply("Looking.", [OSLO]), Reply("And.", [OSLO], reasoning="Hm."))
    model = server.model(provider, structured_output=True)
    conversation = Conversation()
    settings = ModelSettings(max_output_tokens=99, parallel_tool_calls=False)
    for _ in range(3):
        await conversation.turn(model, settings=settings, output_schema=WEATHER.parameters)

    def consumed(value):  # Pydantic checks an Iterable only as it is read.
        if isinstance(value, dict):
            return {key: consumed(inner) for key, inner in value.items()}
        return [consumed(inner) for inner in value] if isinstance(value, Iterator | list) else value

    body = server.requests[-1].body
    adapter = TypeAdapter(params)
    assert consumed(adapter.validate_python(body)).keys() == body.keys()


def delta(finish_reason=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish_reason}]}


def call(name=None, arguments=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


@pytest.mark.parametrize(
    "chunks",
    [
        pytest.param([call("f", '{"n": 1}', id=""), call("f", '{"n": 2}', id="")], id="no index"),
        pytest.param(
            [call("f", '{"n": 1}', index=0, id="a"), call("f", '{"n": 2}', index=0, id="b")],
            id="one index",
        ),
        pytest.param(
            [call("f", {"n": 1}, index=0, id="a"), call("f", {"n": 2}, index=1, id="a")],
            id="one id, and objects for arguments",
        ),
        pytest.param(
            [
                call("f", '{"n"', index=0),
                call("f", '{"n"', index=1),
                call("f", ": 1}", index=0),
                call("f", ": 2}", index=1),
                call("f", "", index=1),
            ],
            id="interleaved, with the name repeated",
        ),
    ],
)
@pytest.mark.parametrize("ending", [[delta("stop"), "[DONE]"], ["[DONE]"]])
async def test_chat_calls_are_told_apart_however_they_are_numbered(server, chunks, ending):
    server.respond = in_order(Raw([{"choices": []}, *chunks, *ending]))
    reply = await server.model().complete(asking())
    assert [(c.name, c.arguments) for c in reply.calls] == [("f", '{"n": 1}'), ("f", '{"n": 2}')]


async def test_a_content_filter_is_a_refusal(server):
    filtered = {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}}
    server.respond = in_order(
        Raw([delta("content_filter", content="So"), "[DONE]"]),
        Raw([{"type": "response.incomplete", "response": filtered}]),
    )
    for provider in ("openai-chat", "openai"):
        assert (await server.model(provider).complete(asking())).stop == "refusal"


async def test_openrouters_reasoning_goes_back_in_whole_blocks(server):
    def piece(**fields):
        return {"type": "reasoning.text", "index": 0, **fields}

    sealed = {"type": "reasoning.encrypted", "data": "abc", "index": 0}
    details = [piece(text="Let me "), piece(text="see."), piece(signature="sig"), sealed]
    chunks = [delta(reasoning="…", reasoning_details=[detail]) for detail in details]
    server.respond = in_order(Raw([*chunks, call("f", "{}", index=0), "[DONE]"]), "Done.")
    conversation = Conversation()
    for _ in range(2):
        await conversation.turn(server.model("openrouter"))
    echoed = server.requests[-1].body["messages"][2]["reasoning_details"]
    assert echoed == [piece(text="Let me see.", signature="sig"), sealed]


async def test_commentary_is_echoed_with_its_phase_but_is_not_the_answer(server):
    def message(phase, text):
        content = [{"type": "output_text", "text": text}]
        return {"type": "message", "role": "assistant", "phase": phase, "content": content}

    output = [message("commentary", "Working on it."), message("final_answer", "{}")]
    server.respond = in_order(Raw([{"type": "response.completed", "response": {"output": output}}]))
    conversation = Conversation()
    for _ in range(2):
        assert (await conversation.turn(server.model("openai"))).text == "{}"
    assert server.requests[-1].body["input"][1:3] == output
