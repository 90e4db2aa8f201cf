"""Reading and answering a run's requests, with and without a worker."""

import asyncio
import base64
from datetime import timedelta
from types import SimpleNamespace

import pytest

from batonpass import Agent, Refused, RunNotFound, ask_person
from batonpass.client.core import commands, lookup
from batonpass.testing import ScriptedModel, call
from tests.refunds import refunder, refunds
from tests.trees import count, histories
from tests.waiting import eventually, requests


async def test_with_no_worker_requests_are_listed_and_an_answer_is_queued(serve, monkeypatch):
    refund = refunder()
    agent, model = Agent("A", tools=[refund]), ScriptedModel({"A": [refunds(1, 2), "done"]})
    async with serve(agent, model=model) as client:
        run = await client.start("A", "go")
        first, second = await requests(run, 2)
    assert await run.pending() == [first, second]
    with monkeypatch.context() as patch:
        patch.setattr(commands, "UPDATE_TIMEOUT", timedelta(seconds=1))
        receipt = await run.approve(first.id, by="ana")
    assert (receipt.outcome, receipt.decision, refund.paid) == ("queued", None, [])

    async with serve(agent, model=model):
        await eventually(lambda: refund.paid)
        assert (await run.status()).ignored == []
        await run.reject(second.id, by="bo")
        await run.result()
    assert refund.paid == [1]
    with pytest.raises(Refused, match=r"already answered by bo \(no\)\. Run .* has ended"):
        await run.approve(second.id)
    with pytest.raises(RunNotFound):
        await client.get("no-such-run").approve(first.id)


async def test_with_no_worker_a_request_still_expires_on_time(serve, monkeypatch):
    model = ScriptedModel({"A": [refunds(1)]})
    agent = Agent("A", tools=[refunder(approval_expires_in=3600)])
    async with serve(agent, model=model) as client:
        run = await client.start("A", "go")
        [request] = await run.wait()
    clock = SimpleNamespace(now=lambda _: request.expires_at)
    monkeypatch.setattr("batonpass.client.core.requests.datetime", clock)
    assert await run.pending() == []


async def test_a_request_too_long_for_the_memo_is_listed_whole(serve):
    order = "long " * 5_000
    model = ScriptedModel({"A": [call("refund", amount=1, order=order)]})
    async with serve(Agent("A", tools=[refunder()]), model=model) as client:
        run = await client.start("A", "go")
        [request] = await run.wait()
        assert await run.pending() == [request]
        with pytest.raises(Refused):
            await run.approve("to make a memo that has no room to repeat it")
    assert b"long long" not in (await run.handle.describe()).raw_description.SerializeToString()
    assert [request.arguments["order"] for request in await run.pending()] == [order]


async def test_an_answer_that_is_no_json_is_refused_before_it_is_sent(serve):
    model = ScriptedModel({"A": [refunds(1)]})
    async with serve(Agent("A", tools=[refunder()]), model=model) as client:
        run = await client.start("A", "go")
        [request] = await run.wait()
        for amount in (object(), "\udcff", float("nan")):
            with pytest.raises(Refused, match="JSON"):
                await run.approve(request.id, arguments={"amount": amount})
        assert (await run.status()).ignored == []


async def test_with_encryption_the_inbox_works_and_the_memo_hides_it(serve, run_id, monkeypatch):
    monkeypatch.setenv("BATONPASS_ENCRYPTION_KEYS", base64.b64encode(b"k" * 32).decode())
    model = ScriptedModel({"A": [call("refund", amount=1, order="planted")]})
    async with serve(Agent("A", tools=[refunder()]), model=model, max_history_events=20) as client:
        run = await client.start("A", "go", label=f"planted-{run_id}")
        [request] = await run.wait()
        while not count(await histories(client, run.id), "workflow_execution_continued_as_new"):
            with pytest.raises(Refused):
                await run.approve("to fill its history")
    assert await eventually(lambda: client.pending(label=f"planted-{run_id}")) == [request]
    assert b"planted" not in (await run.handle.describe()).raw_description.SerializeToString()
    for history in await histories(client, run.id):
        assert not any(b"planted" in event.SerializeToString() for event in history.events)
    await run.handle.terminate()


async def test_a_choice_is_recognised_however_it_was_typed(serve):
    choices = ["Café", "US", "us"]
    questions = [call("ask_person", question=f"{n}?", choices=choices) for n in range(3)]
    async with serve(
        Agent("A", tools=[ask_person]), model=ScriptedModel({"A": [questions, "done"]})
    ) as client:
        run = await client.start("A", "go")
        asked = await requests(run, 3)
        with pytest.raises(Refused, match="could mean 'US' or 'us'"):
            await run.answer(asked[0].id, "Us")
        with pytest.raises(Refused, match="must be one of"):
            await run.answer(asked[0].id, "Cafe")
        for request, typed in zip(asked, ["CAFE\u0301 \r", "us", "US\r"], strict=True):
            await run.answer(request.id, typed)
        assert [each.data for each in (await run.result()).decisions] == ["Café", "us", "US"]


async def test_waiting_outlasts_a_time_with_no_worker(serve, monkeypatch):
    agent, model = Agent("A", tools=[refunder()]), ScriptedModel({"A": [refunds(1), refunds(2)]})
    async with serve(agent, model=model) as client:
        run = await client.start("A", "go")
        [first] = await run.wait()
    monkeypatch.setattr(lookup, "QUERY_TIMEOUT", timedelta(seconds=1))
    waiting = asyncio.create_task(run.wait(besides=[first.id]))
    for _ in range(2):
        with pytest.raises(lookup.NoWorker):
            await run.status()
    async with serve(agent, model=model):
        await run.approve(first.id)
        assert [request.arguments["amount"] for request in await waiting] == [2]
