"""`client.say`: each message reaches a model exactly once, whatever the runs are doing."""

import asyncio
import base64
from collections import Counter

import pytest

from batonpass import Agent, Hooks, Refused
from batonpass.store import schema
from batonpass.store.keys import VARIABLE
from batonpass.testing import ScriptedModel, call
from batonpass.types.control import Send
from batonpass.types.payloads import pack
from tests import trees
from tests.client.recovery.world import World, ended
from tests.docs.pages import ROOT, blocks
from tests.files.samples import png, shown
from tests.streaming.viewers import Typist, watching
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


async def test_the_guide_finds_each_messages_own_reply_while_an_approval_is_open(serve):
    guide = {}
    exec(blocks(ROOT / "docs/guides/conversation.md", "python")[1].text, guide)
    world = World(
        {"Concierge": [call("Billing", input="Go."), "Asked.", "Soon.", "Later.", "Done."]}
    )
    world.scripts["Billing"] = [call("pay", what="refund"), "Refunded."]
    chat = world.agent("Concierge", world.agent("Billing").delegate(background=True))
    async with serve(chat, model=world) as client:
        replies = [await guide["reply_to"](client, "u", 1, id, "Well?") for id in "abcb"]
        assert replies == ["Asked.", "Soon.", "Later.", "Soon."]
        run = await client.say("Concierge", "Well?", conversation_id="u:chat-1", id="a")
        await run.approve((await run.wait())[0].id)
        await run.result()
        shown = await guide["earlier_messages"](client, "u", 1)
    assert [text for role, text in shown if role == "user"] == ["Well?"] * 3


async def test_the_open_run_is_found_and_what_came_before_it_is_told_apart(serve):
    async with serve(Agent("Chat"), model=model()) as client:
        assert await client.open_run("c") is None
        first = await client.say("Chat", "One", conversation_id="c")
        await first.result()
        assert await client.open_run("c") is None
        run = await client.spawn("Chat", "Two", conversation_id="c")

        async def is_saved():
            return await said(client) == ["One", "Two"]

        await eventually(is_saved)
        assert (await client.open_run("c")).id == run.id and (await run.status()).at_rest
        earlier = await client.conversation("c", before=run.id)
        assert [each.text for each in earlier] == ["One", "Re: One"]
        with pytest.raises(Refused, match="not a run of this conversation"):
            await client.conversation("other", before=run.id)
    unclaimed = await client.say("Chat", "No worker is up.", conversation_id="d")
    assert (await client.open_run("d")).id == unclaimed.id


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


async def test_a_deleted_conversation_forgets_its_messages_ids_and_leaves_no_row(serve):
    async with serve(Agent("Chat"), model=model()) as client:
        for text in ("Before", "After"):
            run = await client.say("Chat", text, conversation_id="c", id="message-1")
            assert (await run.result()).output == f"Re: {text}"
            assert await client.store.conversations.delete("c")
        assert not await client.store.conversations.delete("c")
        rows = schema.conversations.select()
        assert await client.store._database.read(lambda db: db.execute(rows).all()) == []


async def test_stream_is_the_open_runs_own_and_applies_from_the_next_run(serve):
    typist = Typist()
    async with serve(Agent("Chat"), model=typist) as client:
        first = await client.say("Chat", "One", conversation_id="c", stream=True)
        async with watching(first) as viewer:
            typist.type("Half")
            await viewer.shows("Half")
            assert (await client.say("Chat", "Two", conversation_id="c")).id == first.id
            typist.type(None, "More")
            await viewer.shows("More")
            typist.type(None)
            await viewer.reading
        assert viewer.replies == [("Chat", "Half"), ("Chat", "More")]

        plain = await client.spawn("Chat", conversation_id="d")
        await plain.send("One")
        await eventually(lambda: len(typist.requests) == 3)
        assert (await client.say("Chat", "Two", conversation_id="d", stream=True)).id == plain.id
        typist.type(None)
        await eventually(lambda: len(typist.requests) > 3)
        assert typist.requests[-1].on_text is None
        await plain.cancel()


async def test_with_a_key_nothing_that_is_said_can_be_read(serve, monkeypatch, tmp_path):
    monkeypatch.setenv(VARIABLE, base64.b64encode(bytes(range(32))).decode())
    typist, photo = Typist(), png("hush_name.png", b"hush_pixels")
    options = {"conversation_id": "hush_conversation", "files": [photo], "stream": True}
    async with serve(Agent("Chat"), model=typist) as client:
        run = await client.say("Chat", "hush_one", id="hush_1", **options)
        await eventually(lambda: typist.requests)
        for _ in range(2):
            assert (await client.say("Chat", "hush_two", id="hush_2", **options)).id == run.id
        typist.type("hush_reply", None, "Done.", None)
        assert (await run.result()).output == "Done."
        [history] = await trees.histories(client, run.id)
    assert shown(typist.requests[-1]) == [photo.data] * 2
    recorded = [event.SerializeToString() for event in history.events]
    stored = [path.read_bytes() for path in tmp_path.glob("store.db*")]
    assert b"hush_" not in b"".join(recorded + stored)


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
