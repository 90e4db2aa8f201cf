"""`client.say`: each message reaches a model exactly once, whatever the runs are doing."""

import asyncio
from collections import Counter

import pytest

from batonpass import Agent, Hooks, Refused
from batonpass.testing import ScriptedModel, call
from batonpass.types.control import Send
from batonpass.types.payloads import pack
from tests.client.recovery.world import World, ended
from tests.waiting import eventually


def model(turns=200):
    return ScriptedModel({"Chat": [lambda request: f"Re: {request.messages[-1].text}"] * turns})


async def said(client):
    return [each.text for each in await client.conversation("c") if each.role == "user"]


async def test_it_starts_a_run_for_each_exchange_and_the_conversation_goes_on(serve):
    async with serve(Agent("Chat"), model=model()) as client:
        first = await client.say("Chat", "One", conversation_id="c", label="acme")
        assert (await first.result()).output == "Re: One"
        second = await client.say("Chat", "Two", conversation_id="c")
        assert (await second.result()).output == "Re: Two"
        assert first.id != second.id and await said(client) == ["One", "Two"]


async def test_it_reaches_an_open_run_however_that_was_started(serve):
    world = World({"Chat": [call("Billing", input="Go."), "Asked.", "Soon.", "Done."]})
    world.scripts["Billing"] = [call("pay", what="refund"), "Refunded."]
    chat = world.agent("Chat", world.agent("Billing").delegate(background=True))
    async with serve(chat, model=world) as client:
        run = await client.start("Chat", "Refund me.", conversation_id="c")
        [request] = await run.wait()
        await eventually(lambda: world.turns["Chat", 2])
        assert (await client.say("Chat", "Well?", conversation_id="c")).id == run.id
        await eventually(lambda: world.turns["Chat", 3])
        await run.approve(request.id)
        assert (await run.result()).output == "Done."


async def test_messages_that_race_with_each_other_and_with_runs_ends_are_each_read_once(serve):
    async with serve(Agent("Chat"), model=model()) as client:

        async def talk(name):
            runs = []
            for number in range(4):
                text = f"{name}{number}"
                # Twice at once, as a webhook that is delivered again.
                twice = (client.say("Chat", text, conversation_id="c", id=text) for _ in range(2))
                runs += await asyncio.gather(*twice)
                if number % 2:
                    await runs[-1].result()
            return runs

        for runs in await asyncio.gather(*map(talk, "abc")):
            await asyncio.gather(*(run.result() for run in runs))
        read = await said(client)
    assert Counter(read) == Counter(f"{name}{number}" for name in "abc" for number in range(4))
    assert all([t for t in read if t[0] == n] == [f"{n}{i}" for i in range(4)] for n in "abc")


async def test_a_repeated_id_gives_the_run_that_had_it_even_after_later_runs(serve):
    async with serve(Agent("Chat"), model=model()) as client:
        runs = []
        for text in ("One", "Two", "One"):
            runs.append(await client.say("Chat", text, conversation_id="c", id=text))
            await runs[-1].result()
        assert runs[0].id == runs[2].id and await said(client) == ["One", "Two"]


async def test_messages_wait_in_one_run_while_no_worker_is_up(app):
    app.write("""
        from batonpass import Agent
        from batonpass.testing import ScriptedModel

        def echo(request):
            return " ".join(each.text for each in request.messages)

        chat = Agent("Chat", model=ScriptedModel({"Chat": [echo]}))
    """)
    client = await app.client()
    first, second = [await client.say("Chat", text, conversation_id="c") for text in "ab"]
    await app.start()
    assert (first.id, (await first.result()).output) == (second.id, "a b")
    await client.store.close()


@pytest.mark.parametrize("by_signal", [False, True])
async def test_a_message_that_comes_while_the_run_closes_is_answered(serve, by_signal):
    closing, may_close = asyncio.Event(), asyncio.Event()

    class Slow(Hooks):
        async def on_close(self, ctx, reason):
            closing.set()
            await may_close.wait()

    async with serve(Agent("Chat", hooks=Slow()), model=model()) as client:
        first = await client.say("Chat", "One", conversation_id="c")
        await closing.wait()
        if by_signal:  # What `say` falls back on when no worker replies.
            await first.handle.signal("send", pack(Send(text="Two", reopen=True)))
        last = first if by_signal else await client.say("Chat", "Two", conversation_id="c")
        may_close.set()
        assert (await last.result()).output == "Re: Two"
        assert await said(client) == ["One", "Two"]


async def test_after_a_failed_run_the_next_message_starts_another(serve):
    world = World({"Chat": ["Hello."]})
    world.down = {("Chat", 1)}
    async with serve(Agent("Chat"), model=world) as client:
        await ended(await client.say("Chat", "One", conversation_id="c"))
        world.down.clear()
        again = await client.say("Chat", "Two", conversation_id="c")
        assert (await again.result()).output == "Hello."


@pytest.mark.parametrize(
    ("text", "conversation_id", "cause"),
    [("", "c", "text"), ("Hi", "", "conversation_id"), ("Hi", None, "conversation_id")],
)
async def test_a_mistake_is_named(serve, text, conversation_id, cause):
    async with serve(Agent("Chat"), model=model()) as client:
        with pytest.raises(Refused, match=cause):
            await client.say("Chat", text, conversation_id=conversation_id)
