"""Whole runs, against limits that are stated and limits that a provider reveals."""

import asyncio
import logging

import pytest

from batonpass import (
    Agent,
    Budget,
    ConfigError,
    Hooks,
    ModelError,
    ModelSettings,
    Plugin,
    RateLimit,
    RunFailed,
    tool,
)
from batonpass.models import ModelReply
from batonpass.testing import ScriptedModel, call
from batonpass.types import Usage
from tests.activities.limits.waits import limit_of
from tests.model_server import ModelServer, Status, in_order
from tests.waiting import eventually

ONCE_AN_HOUR = RateLimit(requests_per_minute=1 / 60)


class Counting:
    name = "test:counting"

    def __init__(self, tokens=0):
        self.calls, self.tokens = 0, tokens

    async def complete(self, request):
        self.calls += 1
        return ModelReply(text="Done.", usage=Usage(output_tokens=self.tokens))


async def answer(client, agent):
    return (await (await client.start(agent, "Go")).result()).output


async def test_turns_that_wait_hold_up_nothing_and_can_be_cancelled(serve, caplog):
    @tool
    def look() -> None: ...

    class Seen(Hooks):
        turns = 0

        async def before_turn(self, ctx, request):
            self.turns += 1

    slow, seen = Counting(), Seen()
    other = Agent("Other", tools=[look], model=ScriptedModel({"Other": [call("look"), "Free."]}))
    agents = Agent("A", model=slow, hooks=seen), other
    async with serve(*agents, rate_limits={slow.name: ONCE_AN_HOUR}, max_model_calls=1) as client:
        await answer(client, "A")
        runs = [await client.start("A", "Go") for _ in range(3)]
        for run in runs:
            assert "requests a minute" in await limit_of(run)
        assert await answer(client, "Other") == "Free."
    # No worker has them, so the next one need not wait for any.
    async with serve(*agents) as client:
        for run in runs:
            await run.cancel()
            with pytest.raises(RunFailed, match="cancelled"):
                await run.result()
    assert (slow.calls, seen.turns) == (1, 1)
    assert not [each for each in caplog.records if each.levelno >= logging.WARNING]


async def test_a_wait_is_not_one_of_the_models_attempts(serve):
    with ModelServer(
        in_order("First.", Status(503, headers={"retry-after": "0"}), "Second.")
    ) as server:
        model = server.model()
        agent = Agent("A", model=model, model_settings=ModelSettings(max_attempts=2))
        async with serve(
            agent, rate_limits={model.name: RateLimit(requests_per_minute=40)}
        ) as client:
            assert [await answer(client, "A") for _ in range(2)] == ["First.", "Second."]


async def test_the_tokens_of_a_reply_count_against_the_next_call(serve):
    model = Counting(tokens=50_000)
    limits = {model.name: RateLimit(tokens_per_minute=1000)}
    async with serve(Agent("A", model=model), rate_limits=limits) as client:
        await answer(client, "A")
        waiting = await client.start("A", "Go")
        assert await limit_of(waiting) == "test:counting allows 1,000 tokens a minute"
    assert model.calls == 1


async def test_a_budget_of_seconds_ends_a_wait(serve):
    model = Counting()
    agents = Agent("A"), Agent("Hasty", budget=Budget(max_seconds=1))
    async with serve(*agents, model=model, rate_limits={model.name: ONCE_AN_HOUR}) as client:
        await answer(client, "A")
        run = await client.start("Hasty", "Go")
        async with asyncio.timeout(12):  # Sooner than a waiting call would look again.
            assert (await run.result()).status == "incomplete"


@pytest.mark.parametrize("provider", ["openai-chat", "openai", "anthropic"])
async def test_one_refusal_pauses_the_other_calls_to_that_model(serve, provider):
    with ModelServer(in_order(Status(429, headers={"retry-after": "50"}), "Other.")) as server:
        # Two objects for one model and key.
        agents = [Agent(name, model=server.model(provider)) for name in "AB"]
        async with serve(*agents, Agent("C", model=server.model(provider, "other"))) as client:
            refused = await client.start("A", "Go")

            async def has_failed():
                pending = (await refused.handle.describe()).raw_description.pending_activities
                return any(each.attempt == 2 for each in pending)

            await eventually(has_failed)
            assert "refused calls" in await limit_of(await client.start("B", "Go"))
            assert await answer(client, "C") == "Other."
    assert len(server.requests) == 2


async def test_a_long_pause_sends_other_calls_straight_to_the_fallback(serve):
    busy = ScriptedModel(
        {"A": [ModelError("No", retryable=True, retry_after=600, rate_limited=True)]}
    )
    async with serve(Agent("A", model=busy, fallback_models=[Counting()])) as client:
        assert [await answer(client, "A") for _ in range(3)] == ["Done."] * 3
    assert len(busy.requests) == 1


async def test_a_turn_that_calls_its_model_twice_is_not_started_again(serve):
    class Small(Counting):
        async def complete(self, request):
            self.calls += 1
            if self.calls == 2:
                raise ModelError("Too long", context_overflow=True)
            return ModelReply(calls=[call("look")]) if self.calls == 1 else ModelReply(text="Done.")

    @tool
    def look() -> None: ...

    model = Small()
    limits = {model.name: RateLimit(requests_per_minute=60)}
    async with serve(Agent("A", tools=[look]), model=model, rate_limits=limits) as client:
        run = await client.start("A", "Go")
        await run.result()
        assert "summary" in [entry.role for entry in await run.transcript()]
    assert model.calls == 4


@pytest.mark.parametrize(
    ("limits", "words"),
    [
        ([ONCE_AN_HOUR], "must be a dictionary"),
        ({"openai:a": 600}, "not 'openai:a': 600"),
        ({"openai:a": RateLimit(requests_per_minute=1, all_workers=True)}, "A does not always"),
    ],
)
def test_a_mistake_in_the_limits_is_found_at_the_start(limits, words):
    with pytest.raises(ConfigError, match=words):
        Plugin([Agent("A", model=Counting())], rate_limits=limits)._check()


async def test_a_limit_for_a_model_that_no_agent_has_is_logged(serve, caplog):
    limits = {"test:countign": ONCE_AN_HOUR, Counting.name: ONCE_AN_HOUR}
    async with serve(Agent("A", model=Counting()), rate_limits=limits):
        assert "rate_limits names test:countign, which" in caplog.text
