"""Hooks around a model call, empty replies, and a planner with no team."""

from dataclasses import replace

import pytest
from pydantic import BaseModel

from batonpass import Agent, Hooks, RunFailed, tool
from batonpass.activities.context.compaction import INSTRUCTIONS
from batonpass.models import ModelReply
from batonpass.testing import ScriptedModel, call
from batonpass.types import Usage
from tests.model_server import ModelServer, Reply, ToolCall
from tests.trees import results

CARD = "4111 1111 1111 1111"


@tool
def card() -> str:
    return f"{CARD} " + "x" * 1000


class Redact(Hooks):
    def __init__(self, *roles):
        self.roles = roles

    def before_turn(self, ctx, request):
        messages = [
            each.model_copy(update={"text": each.text.replace(CARD, "[card]")})
            if each.role in self.roles
            else each
            for each in request.messages
        ]
        return replace(request, messages=messages)


@pytest.mark.parametrize("provider", ["openai-chat", "openai", "anthropic"])
async def test_what_before_turn_redacts_reaches_no_provider_but_stays_on_record(serve, provider):
    def respond(request):
        if len(request.messages) > 4:
            return "Done."
        return Reply(text=f"I read {CARD}.", calls=[ToolCall("card", {})], reasoning="Next.")

    agent = Agent("A", tools=[card], hooks=[Redact("user")])
    with ModelServer(respond) as server:
        model, workers = server.model(provider), Redact("assistant", "tool")
        async with serve(agent, model=model, hooks=workers) as client:
            run = await client.start("A", f"My card is {CARD}.")
            assert (await run.result()).output == "Done."
            transcript = await run.transcript()
    sent = "".join(message.text for message in server.requests[-1].messages)
    assert (CARD in sent, sent.count("[card]"), server.refusals) == (False, 5, [])
    assert sum(CARD in entry.text for entry in transcript) == 5


async def test_a_hook_can_take_out_a_tool_or_a_message(serve):
    class Trim(Hooks):
        def before_turn(self, ctx, request):
            kept = [each for each in request.messages if each.role != "tool"]
            return replace(request, tools=[], messages=kept)

    model = ScriptedModel({"A": [call("card"), "Done."]})
    async with serve(Agent("A", tools=[card], hooks=Trim()), model=model) as client:
        run = await client.start("A", "Go")
        await run.result()
        assert "no tool named 'card'" in (await run.transcript())[2].text
    assert [message.role for message in model.requests[-1].messages] == [
        "user",
        "assistant",
        "tool",
    ]


async def test_a_reply_that_after_turn_stops_is_paid_for_and_a_retry_asks_again(serve):
    class Once(Hooks):
        def after_turn(self, ctx, reply):
            if len(model.requests) == 1:
                raise ValueError("not yet")

    reply = ModelReply(text="Hi.", usage=Usage(input_tokens=7))
    model = ScriptedModel({"A": [reply]})
    async with serve(Agent("A", hooks=Once()), model=model) as client:
        run = await client.start("A", "Go")
        with pytest.raises(RunFailed, match="its after_turn hook raised ValueError: not yet"):
            await run.result()
        assert (await run.status()).usage == Usage(turns=1, input_tokens=7)
        assert [entry.role for entry in await run.transcript()] == ["user"]
        result = await (await run.retry()).result()
    assert (result.output, result.usage) == ("Hi.", Usage(turns=2, input_tokens=14))
    assert model.requests[0].messages == model.requests[1].messages


async def test_the_turn_hooks_see_a_summarys_call_and_its_cost_outlives_their_veto(serve):
    class NoSummaries(Hooks):
        def after_turn(self, ctx, reply):
            if reply.text == "A summary.":
                raise ValueError("no summaries")

    def respond(request):
        if request.instructions == INSTRUCTIONS:
            return ModelReply(text="A summary.", usage=Usage(input_tokens=7))
        return ModelReply(calls=[call("card")])

    model = ScriptedModel({"A": respond})
    agent = Agent("A", tools=[card], compact_at=1000, hooks=[Redact("tool"), NoSummaries()])
    async with serve(agent, model=model) as client:
        run = await client.start("A", "Go")
        with pytest.raises(RunFailed, match="its after_turn hook raised ValueError: no summaries"):
            await run.result()
        usage = (await run.status()).usage
    [record] = model.requests[-1].messages
    assert "[card]" in record.text and CARD not in record.text
    assert (usage.input_tokens, usage.turns) == (7, len(model.requests) - 1)


async def test_an_empty_reply_is_asked_for_again_and_three_in_a_row_fail_the_run(serve):
    script = ["", " \n", call("card"), ModelReply(), "", "", "", "Done."]
    model = ScriptedModel({"A": script})
    async with serve(Agent("A", tools=[card]), model=model) as client:
        run = await client.start("A", "Go")
        with pytest.raises(RunFailed, match="scripted:model gave 3 empty replies in a row"):
            await run.result()
        assert (await run.status()).usage.turns == 6
        assert (await (await run.retry()).result()).output == "Done."
    assert "Your reply was empty" in model.requests[1].messages[-1].text


async def test_a_planner_with_no_team_carries_out_its_tasks_itself(serve):
    class Report(BaseModel):
        summary: str

    def respond(request):
        text = request.messages[0].text
        if text != "Go":
            assert ([spec.name for spec in request.tools], request.output_schema) == (
                ["card"],
                None,
            )
            return f"Did: {text}"
        if len(request.messages) > 1:
            return Report(summary="Both done.")
        first = {"id": "a", "prompt": "Read."}
        return call("plan", tasks=[first, {"id": "b", "prompt": "Write.", "depends_on": ["a"]}])

    model = ScriptedModel({"A": respond})
    planner = Agent("A", tools=[card], planner=True, serial=True, output_type=Report)
    async with serve(planner, model=model) as client:
        result = await (await client.start(planner, "Go")).result()
    assert result.output == Report(summary="Both done.")
    assert [(task.executor, task.status) for task in result.tasks] == [("A", "done")] * 2
    assert "Did: Read." in result.tasks[1].output
    assert "Did: Write." in results(model.requests[-1])[0][0]
