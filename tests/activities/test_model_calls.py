"""Whole runs, over HTTP."""

import asyncio
import logging
import threading
from unittest.mock import patch

import pytest

from batonpass import Agent, Client, ModelSettings, RunFailed, tool
from batonpass.testing import ScriptedModel, call
from tests.held import turn_of
from tests.model_server import (
    API_KEY,
    CutShort,
    Drop,
    ModelServer,
    Reply,
    Status,
    StreamError,
    ToolCall,
    in_order,
)
from tests.waiting import eventually

PROVIDERS = ["openai-chat", "openai", "anthropic"]
AT_ONCE = {"retry-after": "0"}


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


async def answer(client: Client, agent, **options):
    return await (await client.start(agent, "Go", **options)).result()


async def test_temporal_alone_retries_what_may_pass(serve, server):
    statuses = [Status(code, headers=AT_ONCE) for code in (429, 529)]
    async with serve(Agent("A"), model=server.model()) as client:

        async def attempts(*faults):
            server.respond, server.requests = in_order(*faults, "Whole."), []
            run = await client.start("A", "Go")
            assert (await run.result()).output == "Whole."
            events = (await run.handle.fetch_history()).events
            made = max(each.activity_task_started_event_attributes.attempt for each in events)
            assert made == len(server.requests)
            return made

        assert await attempts(*statuses) == 3
        for fault in (Drop(), CutShort(), StreamError()):
            assert await attempts(fault) == 2


async def test_retry_after_is_the_delay_that_temporal_is_given(serve, server):
    server.respond = in_order(Status(429, headers={"retry-after": "1234"}))
    async with serve(Agent("A"), model=server.model()) as client:
        run = await client.start("A", "Go")

        async def failed():
            pending = (await run.handle.describe()).raw_description.pending_activities
            return [each for each in pending if each.HasField("last_failure")]

        [turn] = await eventually(failed)
        await run.handle.terminate()
    assert turn.last_failure.application_failure_info.next_retry_delay.seconds == 1234
    assert turn.current_retry_interval.seconds in (1233, 1234)
    assert len(server.requests) == 1


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_permanent_error_fails_at_once_and_no_key_is_kept(serve, server, provider, caplog):
    caplog.set_level(logging.DEBUG)
    spare = ScriptedModel({})
    agent = Agent("A", model=server.model(provider), fallback_models=[spare])
    faults = {
        "No such model": Status(400, {"error": {"message": "No such model"}}),
        "Incorrect key: .hidden.": Status(401, {"error": {"message": f"Incorrect key: {API_KEY}"}}),
        "Top up": Status(429, {"error": {"message": "Top up", "code": "insufficient_quota"}}),
    }
    async with serve(agent) as client:
        for message, fault in faults.items():
            server.respond = in_order(fault)
            run = await client.start("A", "Go")
            with pytest.raises(RunFailed, match=f"A failed in turn 1: .*{message}"):
                await run.result()
            events = (await run.handle.fetch_history()).events
            assert not any(API_KEY.encode() in event.SerializeToString() for event in events)
    assert (len(server.requests), spare.requests) == (3, [])
    assert "Top up" in caplog.text and API_KEY not in caplog.text


async def test_a_spent_daily_quota_is_not_waited_for_and_leads_to_the_fallback(serve, server):
    spent = {"message": "Spent", "details": [{"violations": [{"quotaId": "RequestsPerDay"}]}]}
    server.respond = in_order(Status(429, [{"error": spent}]))
    spare = ScriptedModel({"A": ["From the spare."]})
    agent = Agent("A", model=server.model(), fallback_models=[spare])
    async with serve(agent, Agent("Alone", model=server.model())) as client:
        assert (await answer(client, "A")).output == "From the spare."
        with pytest.raises(RunFailed, match="Spent"):
            await answer(client, "Alone")
    assert len(server.requests) == 2


async def test_one_conversation_is_handed_from_each_provider_to_each_other(serve, server):
    route = ["openai", "anthropic", "openai-chat", "openai", "openai-chat", "anthropic", "openai"]

    @tool
    def look(what: str = "nothing") -> str:
        return what

    def respond(request):
        if len(server.requests) == len(route):
            return Reply("Arrived.", cache_read_tokens=7)
        calls = [
            ToolCall("look", {"what": request.model}, id="same:id"),
            ToolCall("look", "", id="same:id"),
            ToolCall(f"handoff_to_{route[len(server.requests)]}"),
        ]
        return Reply("Over to you.", calls, reasoning=f"Thought of {request.model}")

    server.respond = respond
    agents = [Agent(name, model=server.model(name, name), tools=[look]) for name in PROVIDERS]
    for agent in agents:
        agent.subagents += [other.handoff for other in agents if other is not agent]
    async with serve(*agents) as client:
        result = await answer(client, route[0])
    assert (result.output, result.usage.cache_read_tokens, server.refusals) == ("Arrived.", 7, [])
    assert [request.model for request in server.requests] == route
    told = [turn.text for turn in server.requests[-1].messages if turn.role == "tool"]
    assert (told[::3], set(told[1::3])) == (route[:-1], {"nothing"})
    for request in server.requests:
        assert {turn.reasoning for turn in request.messages} <= {"", f"Thought of {request.model}"}
    assert any(turn.reasoning for turn in server.requests[-1].messages)


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_each_message_is_encoded_once_however_long_the_run(serve, server, provider):
    @tool
    def step() -> None: ...

    server.respond = in_order(*[Reply(calls=[ToolCall("step")], reasoning="Again.")] * 5, "Done.")
    model = server.model(provider)
    with patch.object(model, "assistant_items", wraps=model.assistant_items) as encode:
        async with serve(Agent("A", tools=[step]), model=model) as client:
            await answer(client, "A")
    assert encode.call_count == 5
    assert sum(turn.reasoning == "Again." for turn in server.requests[-1].messages) == 5


async def test_fallbacks_are_tried_in_order_when_a_model_stays_unavailable(serve, server):
    first, *others = (server.model(name, name) for name in PROVIDERS)
    settings = ModelSettings(max_attempts=2)
    agent = Agent("A", model=first, fallback_models=others, model_settings=settings)
    down = Status(503, headers=AT_ONCE)
    async with serve(agent) as client:

        async def tried(up):
            server.requests = []
            server.respond = lambda request: "Here." if request.model == up else down
            assert (await answer(client, "A")).output == "Here."
            return " ".join(request.model for request in server.requests)

        assert await tried("anthropic") == "openai-chat openai-chat openai openai anthropic"
        # A model that is known to be down gets one attempt, until it answers again.
        assert await tried("anthropic") == "openai-chat openai anthropic"
        assert await tried("openai-chat") == "openai-chat"
        assert await tried("openai") == "openai-chat openai-chat openai"

        # Nor is a long wait sat through, while there is a fallback.
        later = Status(429, headers={"retry-after": "600"})
        server.respond = lambda request: down if request.model == "anthropic" else later
        with pytest.raises(RunFailed, match=r"anthropic.*HTTP 503.*\(attempts: 2\)"):
            await answer(client, "A")


async def test_other_failures_of_a_turn_do_not_count_against_its_model(serve):
    class Flaky:
        failures = [ConnectionError("Down")]

        async def tools(self, ctx):
            if self.failures:
                raise self.failures.pop()
            return []

        async def close(self):
            pass

    with ModelServer(in_order(Status(503, headers=AT_ONCE), "First.")) as server:
        agent = Agent(
            "A",
            tools=[Flaky()],
            model=server.model(),
            fallback_models=[ScriptedModel({"A": ["Second."]})],
            model_settings=ModelSettings(max_attempts=2),
        )
        async with serve(agent) as client:
            assert (await answer(client, "A")).output == "First."


async def test_with_room_for_one_call_parents_never_block_children(serve, server):
    def respond(request):
        if request.last.role == "tool" or not request.tools:
            return "Done."
        return Reply(calls=[ToolCall(request.tools[0], {"input": "Go"})] * 2)

    server.respond = respond
    top = Agent("Top", subagents=[Agent("Middle", subagents=[Agent("Leaf").delegate]).delegate])
    async with serve(top, model=server.model(), max_model_calls=1) as client:
        result = await answer(client, "Top")
    assert (result.status, result.usage.children, len(server.requests)) == ("done", 6, 10)


async def test_no_more_calls_are_made_at_once_than_the_cap(serve):
    gate = asyncio.Event()

    async def held(request):
        await gate.wait()
        return "Done."

    model = ScriptedModel({"A": held})
    async with serve(Agent("A"), model=model, max_model_calls=2) as client:
        runs = [await client.start("A", "Go") for _ in range(4)]
        await eventually(lambda: len(model.requests) >= 2)
        for run in runs:
            await turn_of(run)
        assert len(model.requests) == 2
        gate.set()
        assert [(await run.result()).output for run in runs] == ["Done."] * 4


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_no_call_runs_from_a_refusal_or_a_cut_reply(serve, server, provider):
    paid = threading.Event()

    @tool
    def pay(amount: int) -> None:
        paid.set()

    async with serve(Agent("A", tools=[pay]), model=server.model(provider)) as client:
        server.respond = in_order(Reply("I cannot help.", stop="refusal"))
        refused = await answer(client, "A")
        assert (refused.status, refused.output) == ("incomplete", "I cannot help.")
        assert "refusal" in refused.reason

        server.respond = in_order(Reply("It was a dark", stop="length"))
        cut = await answer(client, "A")
        assert cut.status == "incomplete" and "limit of output tokens" in cut.reason

        half = Reply(calls=[ToolCall("pay", {"amount": 1})], stop="length")
        server.respond = in_order(half, "Sorry.")
        assert (await answer(client, "A")).output == "Sorry."
        assert "this call was not run" in server.requests[-1].last.text
    assert not paid.is_set() and not server.refusals


async def test_the_override_beats_the_agents_model_then_the_runs_then_the_workers(
    serve, server, monkeypatch
):
    for name, value in (server.env | {"BATONPASS_MODEL": "openai:worker"}).items():
        monkeypatch.setenv(name, value)
    server.respond = lambda request: request.model
    bare, own = Agent("Bare"), Agent("Own", model="anthropic:agent")
    script = [call("Bare", input="Go"), lambda request: request.messages[-1].text]
    parent = Agent("Parent", subagents=[bare.delegate], model=ScriptedModel({"Parent": script}))
    async with serve(parent, own) as client:
        for agent, options, expected in [
            ("Bare", {}, "worker"),
            ("Bare", {"model": "openai-chat:run"}, "run"),
            ("Parent", {"model": "openai-chat:run"}, "run"),
            ("Own", {"model": "openai-chat:run"}, "agent"),
            ("Own", {"model": "openai-chat:run", "model_override": "openai:forced"}, "forced"),
        ]:
            assert (await answer(client, agent, **options)).output == expected
        with pytest.raises(RunFailed, match="unknown provider"):
            await answer(client, "Bare", model="nobody:x")
    async with serve(own, model="openai:everyone") as client:
        assert (await answer(client, "Own", model_override="openai:forced")).output == "everyone"
