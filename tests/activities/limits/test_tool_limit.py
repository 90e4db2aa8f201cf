"""Whole runs whose tools have a rate or a concurrency."""

import asyncio

import pytest

from batonpass import Agent, ConfigError, MCPServer, RateLimit, RunFailed, tool
from batonpass.testing import ScriptedModel, call
from tests.activities.limits.waits import limit_of
from tests.waiting import eventually


def last_result(request):
    return request.messages[-1].text


async def test_tools_that_share_a_concurrency_never_pass_it_and_each_call_runs_once(serve):
    two, release = RateLimit(concurrency=2), asyncio.Event()
    running, counts, done = set(), [], []

    async def work(n: int) -> None:
        running.add(n)
        counts.append(len(running))
        await release.wait()
        running.remove(n)
        done.append(n)

    tools = [tool(work, name=name, rate_limit=two) for name in ("read", "write")]
    calls = [call(("read", "write")[n % 2], n=n) for n in range(6)]
    async with serve(
        Agent("A", tools=tools), model=ScriptedModel({"A": [calls, "Done."]})
    ) as client:
        run = await client.start("A", "Go")
        assert "allows 2 at once" in await limit_of(run)
        release.set()
        await run.result()
    assert (max(counts), sorted(done)) == (2, list(range(6)))


async def test_a_call_that_waits_has_not_run_after_a_restart_and_a_cancel(serve):
    paid = []

    @tool(rate_limit=RateLimit(requests_per_minute=1 / 60))
    def pay() -> str:
        paid.append(1)
        return "Paid."

    agent = Agent("A", tools=[pay], model=ScriptedModel({"A": [call("pay"), last_result]}))
    async with serve(agent) as client:
        await (await client.start("A", "Go")).result()
        run = await client.start("A", "Go")
        assert (await limit_of(run)).startswith("pay allows")
    async with serve(agent) as client:
        await run.cancel()
        with pytest.raises(RunFailed, match="cancelled"):
            await run.result()
        assert len(paid) == 1
        assert (await (await run.retry()).result()).output == "Paid."
    assert len(paid) == 2


async def test_waits_use_none_of_a_tools_attempts(serve):
    tries = []

    @tool(idempotent=True, max_attempts=2, rate_limit=RateLimit(concurrency=1))
    async def fetch(holds: bool) -> str:
        tries.append(holds)
        await release.wait()
        if tries == [True, False]:
            raise OSError("Once more")
        return "Fetched."

    release = asyncio.Event()
    script = {
        "A": [call("fetch", holds=True), "Done."],
        "B": [call("fetch", holds=False), last_result],
    }
    agents = [Agent(name, tools=[fetch]) for name in script]
    async with serve(*agents, model=ScriptedModel(script)) as client:
        await client.start("A", "Go")
        await eventually(lambda: tries)
        run = await client.start("B", "Go")
        await limit_of(run)
        release.set()
        assert (await run.result()).output == "Fetched."
    assert tries == [True, False, False]


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        (5, "must be a RateLimit"),
        (RateLimit(tokens_per_minute=5), "cannot have tokens_per_minute"),
        (RateLimit(requests_per_minute=5, all_workers=True), "task_queue of its own"),
    ],
)
def test_a_limit_that_cannot_hold_for_a_tool_is_refused(limit, words):
    with pytest.raises(ConfigError, match=words):
        tool(lambda: None, name="look", rate_limit=limit)
    with pytest.raises(ConfigError, match=words):
        MCPServer(["server"], rate_limit=limit)
