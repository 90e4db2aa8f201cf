import itertools
import random

import pytest

from batonpass.activities.providers import pool
from batonpass.activities.providers.presets import PRESETS
from batonpass.agents.model import ToolSpec
from batonpass.types.messages import AssistantMessage, Call, ToolResult, UserMessage
from tests.activities.providers.conversation import WEATHER, Conversation, asking
from tests.model_server import ModelServer, Reply, ToolCall, in_order

OTHER = ToolSpec("other", "", {"type": "object", "properties": {}})


def thinking(request):
    calls = [ToolCall("get_weather", {"city": "Oslo"}), ToolCall("get_weather", {"city": "Rome"})]
    return Reply("Looking.", calls, reasoning=f"{request.model} thinks")


def echoed(server):
    return [turn.reasoning for turn in server.requests[-1].messages if turn.role == "assistant"]


async def test_reasoning_is_echoed_only_to_where_it_came_from(server):
    server.respond = thinking
    async with pool():
        for first, second in itertools.permutations(PRESETS, 2):
            conversation = Conversation()
            for provider in (first, second, first, second):
                await conversation.turn(server.model(provider))
            assert echoed(server) == ["", f"{second}-test thinks", ""]


async def test_reasoning_is_not_sent_to_another_model_or_host(server, provider):
    server.respond = thinking
    conversation = Conversation()
    await conversation.turn(server.model(provider))
    await conversation.turn(server.model(provider, "another"))
    assert echoed(server) == [""]
    with ModelServer() as elsewhere:
        await conversation.turn(elsewhere.model(provider))
        assert echoed(elsewhere) == ["", ""]


@pytest.mark.parametrize("change", [{"instructions": "New."}, {"tools": [OTHER]}, {"tools": []}])
async def test_a_deploy_drops_only_the_reasoning_that_would_be_refused(server, model, change):
    server.respond = thinking
    conversation = Conversation()
    await conversation.turn(model)
    await conversation.turn(model, **change)
    await conversation.turn(model, **change)
    thought = f"{model.model} thinks"
    assert echoed(server) == ["" if model.name.startswith("anthropic") else thought, thought]
    assert server.requests[-1].tools == [tool.name for tool in change.get("tools", [WEATHER])]


async def test_compaction_drops_the_thinking_that_was_bound_to_the_old_turns(server):
    server.respond = thinking
    model, conversation = server.model("anthropic"), Conversation()
    await conversation.turn(model)
    await conversation.turn(model)
    conversation.messages[:4] = [UserMessage(text="A summary.")]
    await conversation.turn(model)
    await conversation.turn(model)
    assert echoed(server) == ["", "anthropic-test thinks"]


async def test_gemini_gets_its_own_signature_back(server):
    server.respond = thinking
    conversation = Conversation()
    for provider in ("openai", "gemini", "gemini"):
        await conversation.turn(server.model(provider))
    foreign, own = [
        message["tool_calls"][0]["extra_content"]["google"]["thought_signature"]
        for message in server.requests[-1].body["messages"]
        if message["role"] == "assistant"
    ]
    assert foreign == "skip_thought_signature_validator" != own


async def test_each_request_starts_with_the_one_before(server, model):
    server.respond = in_order(Reply("", [ToolCall("f", id="a")] * 2, "Hm."), "Well?", "Yes.")
    conversation = Conversation()
    for _ in range(4):
        await conversation.turn(model)
    field = model.messages_field
    for earlier, later in itertools.pairwise(request.body for request in server.requests):
        assert later | {field: later[field][: len(earlier[field])]} == earlier


async def test_a_request_built_from_the_memo_equals_a_fresh_one(server, model):
    server.respond = in_order(Reply("", [ToolCall("f", id="a")] * 2, "Hm."), "", "Well?", "Yes.")
    conversation = Conversation()
    for _ in range(4):
        await conversation.turn(model)
    for messages in (
        conversation.messages,
        [UserMessage(text="Other"), *conversation.messages[1:]],
    ):
        for memo in (conversation.memo, {}):
            await model.complete(asking(messages=messages, tools=[WEATHER], memo=memo))
        assert server.requests[-2].body == server.requests[-1].body


async def test_each_result_is_paired_with_its_own_call(server, model):
    messages = [UserMessage(text="Hello")]
    for names in ("ab", "cd"):
        calls = [Call(id=f"1.{n}", name=name, provider_id="same") for n, name in enumerate(names)]
        messages.append(AssistantMessage(calls=calls))
        messages += [ToolResult(call_id=call.id, name=call.name, text=call.name) for call in calls]
    await model.complete(asking(messages=messages))
    seen = server.requests[0].messages
    calls = [call for turn in seen for call in turn.calls]
    assert [(turn.call_id, turn.text) for turn in seen if turn.role == "tool"] == [
        (call.id, call.name) for call in calls
    ]
    assert [call.id for call in calls] == [f"c0000000{n}" for n in range(4)]


TEXTS = ["", " \n", "Hello", "é\x00\u2028"]
IDS = [None, "", "same", "c00000001", "x" * 70, "functions.f:0"]
NAMES = ["get_weather", "gone", "", "multi_tool_use.parallel", "n" * 200]
ARGUMENTS = ["", "{}", '{"a": 1}', '{"a": ', "[]", "null", '{"a": NaN}', '{"a": 1e999}']
ARGUMENTS += [r'{"a": "\ud800"}', '{"a":' * 5000 + "1" + "}" * 5000]


@pytest.mark.parametrize("seed", range(8))
async def test_no_conversation_becomes_one_that_a_provider_refuses(server, seed):
    rng = random.Random(seed)
    pick = rng.choice

    def anything(request):
        names, arguments = pick([(NAMES, ARGUMENTS), (NAMES[:2], ARGUMENTS[:3])])
        calls = [ToolCall(pick(names), pick(arguments), pick(IDS)) for _ in range(pick([0, 1, 3]))]
        stop = pick(["end"] * 4 + ["length", "refusal"])
        return Reply(pick(TEXTS), calls, pick(["", "Hm.", "Hm."]), stop)

    server.respond = anything
    conversation = Conversation(pick(TEXTS))
    providers = ["anthropic", "openai", pick(list(PRESETS))]
    async with pool():
        for _ in range(40):
            if rng.random() < 0.1:
                conversation.memo.clear()
            await conversation.turn(
                server.model(pick(providers)),
                then=pick(TEXTS),
                instructions=pick(["One.", "One.", "One.", ""]),
                tools=pick([[WEATHER], [WEATHER], [WEATHER], []]),
            )
            if rng.random() < 0.2:
                conversation.messages.append(UserMessage(text=pick(TEXTS)))
    assert len(server.requests) == 40
    assert any(turn.reasoning for request in server.requests for turn in request.messages)
