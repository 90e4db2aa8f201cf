"""The hooks for a request's opening and settling."""

import asyncio
from datetime import timedelta

import pytest
from temporalio.common import RetryPolicy

from batonpass import Agent, Hooks, Refused, RunFailed
from batonpass.testing import ScriptedModel
from batonpass.workflows.approvals import notifications
from tests.refunds import by_amount, chain, chain_script, refunder, refunds
from tests.waiting import eventually, requests


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    quick = RetryPolicy(initial_interval=timedelta(milliseconds=1), maximum_attempts=2)
    monkeypatch.setattr(notifications, "ROUND", quick)
    monkeypatch.setattr(notifications, "FIRST_PAUSE_SECONDS", 0.01)


class Chat(Hooks):
    """Posts a message for each request, and updates it."""

    def __init__(self, outages=0):
        self.outages, self.posted, self.updated = outages, [], []

    async def on_request(self, ctx, request):
        if self.outages:
            self.outages -= 1
            raise ConnectionError("chat is down")
        self.posted.append((request, ctx))
        return {"message": request.arguments["amount"]}

    async def on_settled(self, ctx, decision, note):
        self.updated.append((decision.how, note))


async def test_a_message_is_posted_despite_an_outage_and_updated_however_it_ends(serve):
    chat = Chat(outages=5)
    top = chain(refunder(), Top={"answerer": lambda r, _: r.arguments["amount"] == 3 or None})
    async with serve(top, model=chain_script(refunds(1, 2, 3)), hooks=chat) as client:
        run = await client.start("Top", "go", metadata={"channel": "ops"})
        asked = by_amount(await requests(run, 2))
        await eventually(lambda: len(chat.posted) == 2)
        await run.approve(asked[1].id)
        await run.cancel()
        with pytest.raises(RunFailed):
            await run.result()
    assert by_amount(request for request, _ in chat.posted) == asked
    ctx = chat.posted[0][1]
    assert (ctx.agent, ctx.root_id, ctx.metadata) == ("Leaf", run.id, {"channel": "ops"})
    assert dict(chat.updated) == {
        "answered": {"message": 1},
        "dropped": {"message": 2},
        "answerer": None,
    }


async def test_a_hook_that_hangs_or_fails_neither_loses_nor_holds_up_the_request(serve):
    refund, release = refunder(), asyncio.Event()

    class Broken(Chat):
        async def on_request(self, ctx, request):
            await release.wait()
            raise ConnectionError("chat is down")

    chat, model = Broken(), ScriptedModel({"A": [refunds(1), "done"]})
    async with serve(Agent("A", tools=[refund], hooks=chat), model=model) as client:
        run = await client.start("A", "go")
        await run.approve((await run.wait())[0].id)
        await eventually(lambda: len(model.requests) == 2)
        assert refund.paid == [1]
        release.set()
        assert (await run.result()).output == "done"
    assert chat.updated == [("answered", None)]


async def test_a_note_that_is_no_json_does_not_repeat_the_hook(serve):
    class Odd(Chat):
        async def on_request(self, ctx, request):
            await super().on_request(ctx, request)
            return b"\xff"

    chat, model = Odd(), ScriptedModel({"A": [refunds(1), "done"]})
    async with serve(Agent("A", tools=[refunder()], hooks=chat), model=model) as client:
        run = await client.start("A", "go")
        await run.approve((await run.wait())[0].id)
        await run.result()
    assert (len(chat.posted), chat.updated) == (1, [("answered", None)])


async def test_continuing_as_new_posts_no_second_message_and_keeps_the_note(serve):
    chat, model = Chat(), ScriptedModel({"A": [refunds(1), "done"]})
    agent = Agent("A", tools=[refunder()], hooks=chat)
    async with serve(agent, model=model, max_history_events=40) as client:
        run = await client.start("A", "go")
        [request] = await run.wait()
        await eventually(lambda: chat.posted)
        execution = (await run.handle.describe()).run_id
        while (await run.handle.describe()).run_id == execution:
            with pytest.raises(Refused):
                await run.approve("to fill its history")
        await run.approve(request.id)
        await run.result()
    assert (len(chat.posted), chat.updated) == (1, [("answered", {"message": 1})])


async def test_on_settled_also_hears_what_an_answerer_or_an_always_decided(serve):
    opened, settled = [], []

    class Listening(Hooks):
        def on_request(self, ctx, request):
            opened.append(request.arguments["amount"])
            return "posted"

        def on_settled(self, ctx, decision, note):
            settled.append((decision.arguments["amount"], decision.how, note))

    def answerer(request, ctx):
        return request.arguments["amount"] == 1 or None

    agent = Agent("A", tools=[refunder()], answerer=answerer, hooks=Listening())
    async with serve(agent, model=ScriptedModel({"A": [*refunds(1, 2, 3), "done"]})) as client:
        run = await client.start("A", "Go.")
        [request] = await run.wait()
        await run.approve(request.id, always=True)
        await run.result()
    assert opened == [2]
    assert sorted(settled) == [
        (1, "answerer", None),
        (2, "answered", "posted"),
        (3, "always", None),
    ]
