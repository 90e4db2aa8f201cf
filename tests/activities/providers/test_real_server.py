"""Against a server that we did not write. Set BATONPASS_TEST_MODEL_URL to its base URL.

It must speak all three formats, as llama.cpp does. The prompts suit a very small model.
"""

import json
import os
from dataclasses import replace

import pytest

from batonpass import Agent, tool
from batonpass.activities.providers import FORMATS
from batonpass.activities.providers.presets import PRESETS
from batonpass.agents.model import ModelSettings
from batonpass.models import PydanticAI
from batonpass.testing import ScriptedModel, call
from batonpass.types.errors import ModelError
from batonpass.types.messages import AssistantMessage, Call, ToolResult, UserMessage
from tests.activities.providers.conversation import Conversation, asking

URL = os.environ.get("BATONPASS_TEST_MODEL_URL")
NAME = os.environ.get("BATONPASS_TEST_MODEL", "default")
SETTINGS = ModelSettings(temperature=0, max_output_tokens=64)

pytestmark = pytest.mark.skipif(not URL, reason="BATONPASS_TEST_MODEL_URL is not set")


def real(provider):
    return FORMATS[PRESETS[provider].format](NAME, base_url=URL)


def after_oslo(arguments='{"city": "Oslo"}'):
    conversation = Conversation("What is the weather in Oslo?")
    conversation.messages += [
        AssistantMessage(calls=[Call(id="1.0", name="get_weather", arguments=arguments)]),
        ToolResult(call_id="1.0", name="get_weather", text="Rain"),
        AssistantMessage(text="It is raining in Oslo."),
        UserMessage(text="What is the weather in Rome?"),
    ]
    return conversation


async def test_a_call_is_made_and_the_other_formats_carry_on_from_it(provider):
    conversation = after_oslo()
    reply = await conversation.turn(real(provider), settings=SETTINGS)
    [made] = reply.calls
    assert (made.name, json.loads(made.arguments)) == ("get_weather", {"city": "Rome"})
    assert reply.stop == "end"

    for other in ("openai-chat", "openai", "anthropic"):
        later = await conversation.turn(real(other), settings=SETTINGS)
        assert later.text or later.calls
        assert later.usage.input_tokens > reply.usage.input_tokens > 0


@pytest.mark.timeout(600)
async def test_a_whole_run_calls_a_tool_and_answers(serve, provider):
    asked = []

    @tool
    def get_weather(city: str) -> str:
        """Get the weather in a city."""
        asked.append(city)
        return "Rain" if city == "Oslo" else "Sunny"

    agent = Agent("A", instructions="Be brief.", tools=[get_weather], model_settings=SETTINGS)
    # A very small model calls a tool only after it has seen that done.
    example = ScriptedModel({"A": [call("get_weather", city="Oslo"), "It is raining in Oslo."]})
    for model, city in [(example, "Oslo"), (real(provider), "Rome")]:
        async with serve(agent, model=model) as client:
            run = await client.start("A", f"What is the weather in {city}?", conversation_id="c")
            result = await run.result()
    assert (result.status, asked) == ("done", ["Oslo", "Rome"])
    assert "Rome" in result.output and result.usage.cache_read_tokens > 0


async def test_a_call_is_read_from_a_whole_reply(provider):
    settings = replace(SETTINGS, stream=False)
    reply = await after_oslo().turn(real(provider), settings=settings)
    [made] = reply.calls
    assert (made.name, json.loads(made.arguments)) == ("get_weather", {"city": "Rome"})
    assert reply.usage.input_tokens > reply.usage.output_tokens > 0


@pytest.mark.parametrize("stream", [True, False])
async def test_a_long_answer_is_cut_at_the_limit_and_a_repeat_is_cached(provider, stream):
    settings = ModelSettings(temperature=0, max_output_tokens=16, stream=stream)
    request = asking("Tell me a long story about a fox.", instructions="", settings=settings)
    await real(provider).complete(request)
    reply = await real(provider).complete(request)
    assert (reply.stop, reply.usage.output_tokens) == ("length", 16)
    assert reply.text
    assert 0 < reply.usage.cache_read_tokens <= reply.usage.input_tokens


async def test_the_pydantic_ai_adapter_makes_a_call_and_recognises_an_overflow(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", URL)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    model = PydanticAI(f"openai-chat:{NAME}")
    [made] = (await after_oslo().turn(model, settings=SETTINGS)).calls
    assert (made.name, json.loads(made.arguments)) == ("get_weather", {"city": "Rome"})
    with pytest.raises(ModelError) as caught:
        await model.complete(asking("word " * 200_000, settings=SETTINGS))
    assert caught.value.context_overflow


async def test_broken_arguments_in_the_history_do_no_harm(provider):
    reply = await after_oslo('{"city": "Os').turn(real(provider), settings=SETTINGS)
    assert reply.text or reply.calls


async def test_an_overflowing_context_is_recognised(provider):
    with pytest.raises(ModelError) as caught:
        await real(provider).complete(asking("word " * 200_000, settings=SETTINGS))
    assert caught.value.context_overflow
