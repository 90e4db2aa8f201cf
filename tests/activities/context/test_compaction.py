import json
import os

import pytest

from batonpass import Agent, Hooks, ModelError, ModelSettings, RunFailed, ToolContext, tool
from batonpass.activities.context.compaction import INSTRUCTIONS
from batonpass.activities.providers import FORMATS
from batonpass.activities.providers.presets import PRESETS
from batonpass.models import ModelReply
from batonpass.testing import ScriptedModel, call
from tests.model_server import ModelServer, Reply, Status, ToolCall

PROVIDERS = ["openai-chat", "openai", "anthropic"]
TASK = "Audit account 4417."
TOO_LONG = Status(400, {"error": {"message": "prompt is too long"}})


@tool
def page(number: int, ctx: ToolContext) -> str:
    if number == 1:
        ctx.artifacts.write("first-findings", "All is well.")
    return f"page {number} " + "x" * 1000


def read_pages(request):
    """Reads ten pages. Its summary forgets everything."""
    if request.instructions == INSTRUCTIONS:
        return "Some pages were read."
    last = request.messages[-1]
    number = int(last.text.split()[1]) + 1 if last.role == "tool" else 1
    return call("page", number=number) if number <= 10 else "Done."


def size(request):
    return sum(len(message.text) for message in request.messages)


async def test_past_a_size_older_turns_are_summarised_and_the_record_keeps_them(serve):
    model = ScriptedModel({"A": read_pages})
    agent = Agent("A", tools=[page], compact_at=1000)
    async with serve(agent, model=model, max_history_events=40) as client:
        run = await client.start("A", TASK, artifacts={"statement": "In credit."})
        result = await run.result()
        record = await run.transcript()
    turns = [request for request in model.requests if request.instructions != INSTRUCTIONS]
    summarised = [request for request in model.requests if request.instructions == INSTRUCTIONS]
    assert (result.output, result.usage.turns, len(turns)) == ("Done.", 11, 11)
    assert max(map(size, turns)) <= 4000
    assert result.usage.input_tokens > sum(1 + size(request) // 4 for request in turns)
    opening = turns[-1].messages[0].text
    for kept in (TASK, "Some pages were read.", "statement (text", "first-findings (text"):
        assert kept in opening
    assert "Some pages were read." in summarised[1].messages[0].text
    assert [int(e.text.split()[1]) for e in record if e.role == "tool"] == list(range(1, 11))
    assert sum(entry.role == "summary" for entry in record) == len(summarised)


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_when_the_provider_says_too_long_the_run_goes_on(serve, provider):
    def respond(request):
        if size(request) > 3500:
            return TOO_LONG
        line = read_pages(request)
        if isinstance(line, str):
            return line
        return Reply(calls=[ToolCall(line.name, json.loads(line.arguments))], reasoning="Next.")

    with ModelServer(respond) as server:
        async with serve(Agent("A", tools=[page]), model=server.model(provider)) as client:
            result = await (await client.start("A", TASK)).result()
    assert (result.output, result.usage.tool_calls, server.refusals) == ("Done.", 10, [])
    assert TASK in server.requests[-1].messages[0].text
    assert "first-findings" in server.requests[-1].messages[0].text


async def test_one_result_larger_than_the_context_is_summarised_in_pieces(serve):
    @tool
    def dump() -> str:
        return "x" * 9000 + "!" + "y" * 9000

    def respond(request):
        text = request.messages[-1].text
        if size(request) > 3000:
            return ModelError("Too long.", context_overflow=True)
        if request.instructions == INSTRUCTIONS:
            return "Found!" if "!" in text else "Nothing."
        return call("dump") if text == TASK else text

    async with serve(Agent("A", tools=[dump]), model=ScriptedModel({"A": respond})) as client:
        result = await (await client.start("A", TASK)).result()
    assert TASK in result.output and "Found!" in result.output


async def test_messages_that_no_model_has_read_are_not_summarised(serve, run_id):
    news = ["Stop at once. " * 200, "Really. " * 200]

    async def respond(request):
        if request.instructions == INSTRUCTIONS:
            return "Forgotten."
        if len(request.messages) == 1:
            for text in news:
                await client.get(run_id).send(text)
            return call("page", number=2)
        return ModelError("Too long.", context_overflow=True) if size(request) > 5000 else "Done."

    model = ScriptedModel({"A": respond})
    async with serve(Agent("A", tools=[page]), model=model) as client:
        await (await client.start("A", TASK, id=run_id)).result()
    opening, *rest = model.requests[-1].messages
    assert "Forgotten." in opening.text
    assert [message.text for message in rest] == news


@pytest.mark.parametrize(
    ("summary", "message"),
    [
        ("Short.", "Too long. .no older turns are left"),
        (ModelError("Too long.", context_overflow=True), "while summarising"),
        (ModelReply(text="No.", stop="refusal"), "gave no summary"),
    ],
)
async def test_what_summarising_cannot_mend_fails_the_run(serve, summary, message):
    def respond(request):
        if request.instructions == INSTRUCTIONS:
            return summary
        if request.messages[-1].text == TASK:
            return call("page", number=2)
        return ModelError("Too long.", context_overflow=True)

    model = ScriptedModel({"A": respond})
    async with serve(Agent("A", tools=[page]), model=model) as client:
        with pytest.raises(RunFailed, match=message):
            await (await client.start("A", TASK)).result()
    assert len(model.requests) <= 4


async def test_a_summary_carries_over_to_a_conversations_next_run(serve):
    spawned = []

    class Counting(Hooks):
        def on_spawn(self, ctx):
            spawned.append(ctx.run_id)

    def respond(request):
        if request.instructions == INSTRUCTIONS:
            return "They talked."
        return "y" * 5000 if request.messages[-1].text == "One" else "Yes."

    model = ScriptedModel({"A": respond})
    async with serve(Agent("A", compact_at=1000, hooks=Counting()), model=model) as client:
        for text in ("One", "Two", "Three"):
            await (await client.start("A", text, conversation_id="c")).result()
    opening, *rest = (message.text for message in model.requests[-1].messages)
    assert opening.endswith("They talked.") and rest == ["Two", "Yes.", "Three"]
    assert (len(model.requests), len(spawned)) == (4, 3)


@pytest.mark.skipif(
    not os.environ.get("BATONPASS_TEST_MODEL_URL"), reason="BATONPASS_TEST_MODEL_URL is not set"
)
@pytest.mark.timeout(600)
@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_real_servers_overflow_is_mended(serve, provider):
    """For a context of 4,096 tokens, which each message fits and the two together do not."""
    model = FORMATS[PRESETS[provider].format](
        os.environ.get("BATONPASS_TEST_MODEL", "default"),
        base_url=os.environ["BATONPASS_TEST_MODEL_URL"],
    )
    agent = Agent("A", model_settings=ModelSettings(temperature=0, max_output_tokens=24))
    async with serve(agent, model=model) as client:
        for word, times in (("apple", 500), ("river", 3700)):
            text = f"{word} " * times + "\nWhich word did I repeat?"
            run = await client.start("A", text, conversation_id="c")
            result = await run.result()
        record = await run.transcript()
    assert [entry.role for entry in record] == ["user", "assistant", "user", "summary", "assistant"]
    assert "apple" in record[3].text and result.usage.input_tokens > 4200
