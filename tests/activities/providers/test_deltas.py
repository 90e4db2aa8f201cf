from dataclasses import replace

from tests.activities.providers.conversation import asking
from tests.activities.providers.test_pydantic_ai import claude as claude
from tests.model_server import Reply, ToolCall, in_order

REPLY = Reply("It is clear in Oslo today.", [ToolCall("get_weather", {"city": "Oslo"})], "Hm.")


async def check_streams(server, model):
    server.respond, pieces = in_order(REPLY), []
    reply = await model.complete(replace(asking("Weather?"), on_text=pieces.append))
    assert model.streams and len(pieces) > 1
    assert "".join(pieces) == reply.text == REPLY.text
    assert [call.name for call in reply.calls] == ["get_weather"]
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (10, 5)


async def test_each_format_passes_on_its_text_and_no_thinking_or_call(server, model):
    await check_streams(server, model)


async def test_so_does_the_adapter(server, claude):
    await check_streams(server, claude)
