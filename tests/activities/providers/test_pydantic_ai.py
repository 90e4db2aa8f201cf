"""The adapter, through pydantic-ai's own Anthropic and OpenAI clients to the test server."""

import sys

import pytest
from anthropic import AsyncAnthropic
from pydantic import BaseModel
from pydantic_ai import ModelResponse, TextPart
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from batonpass import Agent, ConfigError, ModelError, ModelSettings, tool
from batonpass.activities.providers import resolve
from batonpass.models import PydanticAI
from tests.activities.providers.conversation import Conversation, asking
from tests.model_server import API_KEY, Drop, Reply, Status, ToolCall, in_order


@pytest.fixture
async def claude(server):
    url = server.url.removesuffix("/v1")
    async with AsyncAnthropic(base_url=url, api_key=API_KEY, max_retries=0) as client:
        server.api_key = None
        provider = AnthropicProvider(anthropic_client=client)
        yield PydanticAI(AnthropicModel("claude-haiku-4-5", provider=provider))


async def test_a_run_calls_a_tool_and_gives_a_typed_answer(serve, server, claude):
    class Forecast(BaseModel):
        sky: str

    @tool
    def get_weather(city: str) -> str:
        return f"Clear in {city}"

    asks = Reply(calls=[ToolCall("get_weather", {"city": "Oslo"})], reasoning="Hm.")
    server.respond = in_order(asks, Reply('{"sky": "clear"}', cache_read_tokens=4))
    agent = Agent(
        "A",
        instructions="Be brief.",
        tools=[get_weather],
        output_type=Forecast,
        model_settings=ModelSettings(max_output_tokens=99),
    )
    async with serve(agent, model=claude) as client:
        result = await (await client.start("A", "Weather?")).result()

    assert result.output == {"sky": "clear"}
    assert (result.usage.tokens, result.usage.cache_read_tokens) == (30, 4)
    seen = server.requests[-1]
    assert seen.instructions.startswith("Be brief.") and '"sky"' in seen.instructions
    assert (seen.tools, seen.body["max_tokens"]) == (["get_weather"], 99)
    assert (seen.messages[1].reasoning, seen.last.text) == ("Hm.", "Clear in Oslo")


async def test_reasoning_is_dropped_after_a_change_and_foreign_calls_are_repaired(server, claude):
    broken = Reply(calls=[ToolCall("get weather", "{oops", id="a.b")])
    server.respond = in_order(broken, Reply("Hello.", reasoning="Hm."), "Bye.")
    conversation = Conversation()
    await conversation.turn(server.model())
    await conversation.turn(claude)
    assert (await conversation.turn(claude, instructions="Be thorough.")).text == "Bye."
    assert not server.refusals


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (Status(429, headers={"Retry-After": "7"}), (True, 7, False)),
        (Status(529), (True, None, False)),
        (Drop(), (True, None, False)),
        (Status(401, {"error": {"message": f"Not {API_KEY}"}}), (False, None, False)),
        (Status(400, {"error": {"message": "prompt is too long"}}), (False, None, True)),
    ],
)
async def test_a_failure_says_what_to_do_next(server, claude, fault, expected):
    server.respond = in_order(fault)
    with pytest.raises(ModelError, match=r"^pydantic-ai:anthropic:claude-haiku-4-5: ") as caught:
        await claude.complete(asking())
    error = caught.value
    assert (error.retryable, error.retry_after, error.context_overflow) == expected
    assert API_KEY not in str(error) and error.__context__ is None


async def test_a_cut_reply_is_marked_and_one_with_an_unknown_ending_fails():
    def ending(**fields):
        response = ModelResponse([TextPart("Half an")], **fields)
        return PydanticAI(FunctionModel(lambda messages, info: response)).complete(asking())

    assert (await ending(finish_reason="length")).stop == "length"
    assert (await ending(finish_reason="content_filter")).stop == "refusal"
    for fields in ({"finish_reason": "error"}, {"provider_details": {"finish_reason": "new"}}):
        with pytest.raises(ModelError, match="the reply stopped with"):
            await ending(**fields)


async def test_a_name_selects_the_model(server, monkeypatch):
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    model = resolve("pydantic-ai:openai-chat:any")
    assert (await model.complete(asking())).text == "Hello."
    assert (model.name, server.requests[0].model) == ("pydantic-ai:openai-chat:any", "any")
    with pytest.raises(ConfigError, match="pydantic-ai:nobody:any cannot be used"):
        resolve("pydantic-ai:nobody:any")


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_ai", None)
    with pytest.raises(ConfigError, match=r"pip install 'batonpass\[pydantic-ai\]'"):
        PydanticAI("mistral:any")
