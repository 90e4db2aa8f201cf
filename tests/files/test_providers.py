"""Files in each wire format, and what happens to one that a provider cannot take."""

import asyncio
from collections.abc import Iterator

import pytest
from anthropic.types import MessageParam
from openai.types.chat import ChatCompletionMessageParam
from openai.types.responses import ResponseInputItemParam
from pydantic import TypeAdapter

from batonpass import Agent, File, RunFailed, tool
from batonpass.activities.context.files import FileMemory
from batonpass.models import FileLimits, PydanticAI
from tests.files.samples import pdf, png
from tests.model_server import API_KEY, ModelServer, Reply, Status, ToolCall, in_order

FORMATS = {
    "openai-chat": ("messages", ChatCompletionMessageParam),
    "openai": ("input", ResponseInputItemParam),
    "anthropic": ("messages", MessageParam),
}
PHOTO, RECEIPT, CHART, REPORT = png(), pdf(), png("chart.png", b"bars"), pdf("report", b"pages")


@tool
def draw():
    return {"made": [CHART, REPORT]}


def files_in(request):
    return [data for turn in request.messages for _, data in turn.files]


def plain(value):
    """Pydantic checks an iterable only as it is read."""
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items()}
    return [plain(each) for each in value] if isinstance(value, list | Iterator) else value


def drawing():
    return in_order(Reply(calls=[ToolCall("draw")], reasoning="Hm."), "Done.")


@pytest.mark.parametrize("provider", FORMATS)
async def test_the_model_sees_images_and_pdfs_in_requests_that_fit_the_sdk(serve, provider):
    with ModelServer(drawing()) as server:
        async with serve(Agent("A", tools=[draw]), model=server.model(provider)) as client:
            await (await client.start("A", "Look.", files=[PHOTO, RECEIPT])).result()
    assert not server.refusals
    first, second = server.requests
    assert first.last.files == [("image/png", PHOTO.data), ("application/pdf", RECEIPT.data)]
    assert "[File photo.png (image/png, 18 bytes)]" in first.last.text
    assert files_in(second) == [each.data for each in (PHOTO, RECEIPT, CHART, REPORT)]
    assert second.last.role == ("user" if provider == "openai-chat" else "tool")
    assert second.messages[1].reasoning == "Hm."
    field, kind = FORMATS[provider]
    adapter = TypeAdapter(kind)
    for item in second.body[field]:
        if item.get("role") == "user" or item.get("type") == "function_call_output":
            # Equal, so the SDK's type has dropped no field as unknown.
            assert plain(adapter.validate_python(item)) == item


async def test_the_model_sees_them_through_pydantic_ai(serve):
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    with ModelServer(in_order(Reply(calls=[ToolCall("draw")]), "Done.")) as server:
        provider = AnthropicProvider(api_key=API_KEY, base_url=server.url.removesuffix("/v1"))
        model = PydanticAI(AnthropicModel("any", provider=provider))
        async with serve(Agent("A", tools=[draw]), model=model) as client:
            await (await client.start("A", "Look.", files=[PHOTO, RECEIPT])).result()
    assert files_in(server.requests[-1]) == [e.data for e in (PHOTO, RECEIPT, CHART, REPORT)]


@pytest.mark.parametrize("provider", FORMATS)
async def test_a_corrupt_file_is_left_out_and_never_sent_again(serve, provider):
    files = [PHOTO, png("torn.png", b"CORRUPT"), RECEIPT]
    with ModelServer(in_order(Reply("Two of three.", reasoning="Hm."))) as server:
        async with serve(Agent("A"), model=server.model(provider)) as client:
            run = await client.start("A", "Look.", files=files, conversation_id="c")
            [turn] = [event async for event in run.events() if event.type == "turn_ended"]
            refusals = len(server.refusals)
            later = await client.start("A", "And now?", conversation_id="c")
            assert (await later.result()).output == "Two of three."
    assert turn.refused_files == ["torn.png"]
    assert len(server.refusals) == refusals == 2
    for request in server.requests:
        assert files_in(request) == [PHOTO.data, RECEIPT.data]
        assert "torn.png (image/png, 15 bytes) is not shown" in request.messages[0].text
    assert server.requests[-1].messages[1].reasoning == "Hm."


async def test_a_refusal_that_no_file_caused_still_fails_the_run(serve):
    for status, calls in ((400, 2), (401, 1)):
        with ModelServer(in_order(Status(status))) as server:
            async with serve(Agent("A"), model=server.model("openai")) as client:
                with pytest.raises(RunFailed, match=f"HTTP {status}"):
                    await (await client.start("A", "Look.", files=[PHOTO])).result()
        assert len(server.requests) == calls


@pytest.mark.parametrize(
    "refusal",
    [
        Status(400, {"error": {"message": "prompt is too long"}}),
        Status(500, {"error": {"message": "image input is not supported"}}),
    ],
)
async def test_a_file_that_overflows_the_context_or_meets_a_blind_model_is_left_out(serve, refusal):
    with ModelServer(lambda request: refusal if files_in(request) else request.last.text) as server:
        async with serve(Agent("A"), model=server.model("openai-chat")) as client:
            result = await (await client.start("A", "Look.", files=[PHOTO])).result()
    assert "is not shown: the model's provider refused it" in result.output


async def test_a_file_past_the_models_limits_becomes_a_note_and_text_is_read_as_text(serve):
    files = [
        png("old.png", bytes(60)),
        png("huge.png", bytes(200)),
        File(name="call.wav", data=b"sound"),
        png("new.png", bytes(70)),
        File(name="orders.csv", data="\ufeffid,café".encode()),
        File(name="wide.txt", data="id".encode("utf-16-le")),
    ]
    with ModelServer(lambda request: request.last.text) as server:
        model = server.model("anthropic")
        model.file_limits = FileLimits(max_image_bytes=100, max_total_bytes=120)
        async with serve(Agent("A"), model=model) as client:
            result = await (await client.start("A", "", files=files)).result()
    assert files_in(server.requests[0]) == [files[3].data]
    old, huge, call, new, _, orders, wide = result.output.split("\n\n")
    assert "newer files have taken all the room" in old
    assert "takes at most 100 bytes" in huge
    assert "takes application/pdf, image/gif" in call
    assert new == "[File new.png (image/png, 78 bytes)]"
    assert orders == "id,café"
    assert "not text in UTF-8" in wide


async def test_calls_wait_for_room_for_their_files_and_a_large_one_runs_alone():
    memory, held = FileMemory(100), []

    async def call(size):
        async with memory.holding(size):
            await asyncio.sleep(0)
            held.append(memory.in_use)

    await asyncio.gather(*map(call, [40, 40, 40, 500, 40]))
    assert len(held) == 5 and memory.in_use == 0
    assert [each for each in held if each > 100] == [500]
