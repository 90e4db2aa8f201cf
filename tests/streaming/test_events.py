import asyncio
import base64
from dataclasses import replace

import pytest

from batonpass import Agent, Budget, ConfigError, Hooks, ModelError, Price, Refused, RunFailed, tool
from batonpass.client.events.drafts import DraftPoll
from batonpass.models import ModelReply
from batonpass.store import schema
from batonpass.testing import ScriptedModel, call
from tests.streaming.viewers import Typist, Viewer, watching
from tests.waiting import eventually

BUSY = ModelError("busy", retryable=True, retry_after=0)


async def rows(client):
    return await client.store._database.read(lambda db: db.execute(schema.drafts.select()).all())


async def history_length(run):
    return len((await run.handle.fetch_history()).events)


async def test_text_comes_early_and_encrypted_and_leaves_nothing(serve, store_url, monkeypatch):
    monkeypatch.setenv("BATONPASS_ENCRYPTION_KEYS", base64.b64encode(b"k" * 32).decode())
    model = Typist()
    async with serve(Agent("A"), model=model, store=store_url) as client:
        run = await client.start("A", "Hi", stream=True)
        async with watching(run) as viewer:
            model.type("Secret ")
            await viewer.shows("Secret ")
            before = await history_length(run)
            model.type("words\0 ", "\ud83d")
            await viewer.shows("Secret words\0 ")
            model.type("\ude00")
            await viewer.shows("Secret words\0 😀")
            assert await history_length(run) == before
            stored = await rows(client)
            assert stored and not any(b"Secret" in row.text for row in stored)
            assert not viewer.of_type("text_reset")
            model.type(None)
            await viewer.reading
        assert viewer.replies == [("A", (await run.result()).output)]

        async def is_empty():
            return not await rows(client)

        await eventually(is_empty)
        assert not DraftPoll._running


async def test_another_run_has_no_deltas_and_never_opens_the_store(serve):
    model = ScriptedModel({"A": ["Hello there."]})
    async with serve(Agent("A"), model=model) as client:
        viewer = await Viewer().read((await client.start("A", "Hi")).events())
        assert client.store._database.name == "not yet opened"
        with pytest.raises(Refused, match="stream"):
            await client.start("A", "Hi", stream="yes")
    assert [e.type for e in viewer.events] == ["started", "turn_started", "turn_ended", "ended"]
    assert not {"streamed", "cut"} & viewer.events[2].model_dump().keys()
    assert model.requests[0].on_text is None


async def test_late_and_returning_viewers_get_the_text_once_from_one_poll(serve):
    model = Typist()
    async with serve(Agent("A"), model=model) as client:
        run = await client.start("A", "Hi", stream=True)
        async with watching(run) as first:
            model.type("One ")
            await first.shows("One ")
        bookmark = first.events[-1].id
        assert bookmark == first.of_type("turn_started")[0].id
        model.type("two ")
        async with watching(run) as late, watching(run, bookmark, "One ") as back:
            await late.shows("One two ")
            await back.shows("One two ")
            [poll] = DraftPoll._running.values()
            assert [len(draft.viewers) for draft in poll._watched.values()] == [2]
            model.type("three.", None)
            await asyncio.gather(late.reading, back.reading)
        afterwards = await Viewer("One ").read(run.events(bookmark))
        fresh = await Viewer().read(run.events())
    for viewer in (late, back, afterwards, fresh):
        assert viewer.replies == [("A", "One two three.")]
    assert late.ever_shown == fresh.ever_shown == "One two three."


async def test_a_retry_and_a_fallback_take_their_text_back(serve):
    first, second = Typist(), Typist("typist:two")
    agent = Agent("A", model=first, fallback_models=[second])
    agent.model_settings = replace(agent.model_settings, max_attempts=2)
    async with serve(agent) as client:
        run = await client.start("A", "Hi", stream=True)
        async with watching(run) as viewer:
            for model, text in [(first, "First try"), (first, "Second try"), (second, "Fallback")]:
                model.type(text)
                await viewer.shows(text)
                model.type(BUSY if model is first else None)
            await viewer.reading
    assert viewer.replies == [("A", "Fallback")]
    assert len(viewer.of_type("text_reset")) == 2


async def test_every_agent_of_the_tree_streams(serve):
    typist = Typist()
    helper = Agent("Helper", model=typist)
    asks = ModelReply(text="I will ask.", calls=[call(helper.delegate._name, input="Help")])
    boss = Agent(
        "Boss", subagents=[helper.delegate], model=ScriptedModel({"Boss": [asks, "Done."]})
    )
    async with serve(boss) as client:
        run = await client.start("Boss", "Hi", stream=True)
        async with watching(run) as viewer:
            typist.type("Helping")
            await viewer.shows("Helping")
            delta = viewer.events[-1]
            assert (delta.agent, delta.position, delta.turn) == ("Helper", [1], 1)
            async with watching(client.get(delta.run_id)) as of_child:
                await of_child.shows("Helping")
                assert of_child.ever_shown == "Helping"
            typist.type(None)
            await viewer.reading
    assert viewer.replies == [("Boss", "I will ask."), ("Helper", "Helping"), ("Boss", "Done.")]


async def test_an_interrupt_keeps_what_was_shown(serve):
    model = Typist()
    async with serve(Agent("A"), model=model) as client:
        run = await client.spawn("A", "Hi", stream=True)
        async with watching(run) as viewer:
            model.type("Once upon")
            await viewer.shows("Once upon")
            await run.interrupt()
            [ended] = await eventually(lambda: viewer.of_type("turn_ended"))
            assert (ended.text, ended.cut, ended.error) == ("Once upon", True, None)
            model.type("Short.", None)
            await run.send("Be brief")
            await eventually(lambda: len(viewer.replies) == 2)
        said = [(each.text, each.cut) for each in await run.transcript() if each.role != "user"]
        await run.close()
    assert viewer.replies == [("A", "Once upon"), ("A", "Short.")]
    assert said == [("Once upon", True), ("Short.", False)]
    _, cut, note, _ = model.requests[-1].messages
    assert cut.text == "Once upon" and "interrupted" in note.text


@pytest.mark.parametrize("text", ["", "x" * 400], ids=["before any text", "after some"])
async def test_interrupts_are_no_way_around_a_cap_on_cost(serve, text):
    model, prices = Typist(), {"typist:one": Price(input=0 if text else 1000, output=1000)}
    agent = Agent("A", budget=Budget(max_cost="0.10"))
    async with serve(agent, model=model, prices=prices) as client:
        run = await client.spawn("A", "Hi" * 200, stream=True)
        async with watching(run) as viewer:
            await eventually(lambda: model.requests)
            model.type(text)
            await viewer.shows(text)
            await run.interrupt()
            [ended] = await eventually(lambda: viewer.of_type("turn_ended"))
            assert (ended.text, ended.cut) == (text, True)
        model.type("This would be over the cap.", None)
        await run.send("Go on")
        result = await run.result()
    assert (result.limit.name, len(model.requests)) == ("max_cost", 1)
    assert (result.usage.cost, result.usage.known_cost) == (None, 0)


async def test_a_retry_and_a_fork_stream_and_a_cancelled_reply_is_made_again(serve):
    model = Typist()
    async with serve(Agent("A"), model=model) as client:
        run = await client.start("A", "Hi", stream=True)
        async with watching(run) as viewer:
            model.type("Half")
            await viewer.shows("Half")
            await run.cancel()
            with pytest.raises(RunFailed):
                await run.result()
        for again in (run.retry, lambda: run.fork(1)):
            async with watching(await again()) as viewer:
                model.type("Whole")
                await viewer.shows("Whole")
                model.type(None)
                await viewer.reading
            assert [each.text for each in model.requests[-1].messages] == ["Hi"]


async def test_it_goes_on_after_continuing_as_new(serve):
    @tool
    def look() -> str:
        return "seen"

    seen = asyncio.Event()

    async def finally_(request):
        request.on_text("At last")
        await seen.wait()
        return "At last."

    model = ScriptedModel({"A": [*[call("look")] * 12, finally_]})
    async with serve(Agent("A", tools=[look]), model=model, max_history_events=100) as client:
        run = await client.start("A", "Hi", stream=True)
        async with watching(run) as viewer:
            await viewer.shows("At last")
            seen.set()
            await viewer.reading
        started = (await run.handle.fetch_history()).events[0]
    assert started.workflow_execution_started_event_attributes.continued_execution_run_id
    assert viewer.ever_shown == "At last."


class Guard(Hooks):
    def after_turn(self, ctx, reply):
        pass


@pytest.mark.parametrize(
    ("own", "workers", "shown"),
    [
        ({"stream": False}, {}, ""),
        ({"hooks": Guard()}, {}, ""),
        ({}, {"hooks": Guard()}, ""),
        ({"hooks": Guard(), "stream": True}, {}, "Hello there."),
    ],
)
async def test_an_agent_with_a_guard_does_not_stream_unless_told_to(serve, own, workers, shown):
    model = ScriptedModel({"A": ["Hello there."]})
    async with serve(Agent("A", **own), model=model, **workers) as client:
        viewer = await Viewer().read((await client.start("A", "Hi", stream=True)).events())
    assert (viewer.ever_shown, bool(model.requests[0].on_text)) == (shown, bool(shown))
    assert viewer.of_type("turn_ended")[0].text == "Hello there."


def test_an_agents_stream_must_be_a_bool():
    with pytest.raises(ConfigError, match="stream of A"):
        Agent("A", stream="no")


async def test_a_model_that_does_not_ask_to_stream_shows_only_its_own_reply(serve):
    inner = ScriptedModel({"A": ["The code is 1234."]})

    class Censor:
        name = "censor:one"

        async def complete(self, request):
            reply = await inner.complete(request)
            return replace(reply, text=reply.text.replace("1234", "****"))

    async with serve(Agent("A"), model=Censor()) as client:
        viewer = await Viewer().read((await client.start("A", "Hi", stream=True)).events())
    assert (viewer.ever_shown, inner.requests[0].on_text) == ("The code is ****.", None)


async def test_a_summary_is_not_streamed(serve):
    @tool
    def look() -> str:
        return "word " * 400

    def script(request):
        if request.instructions.startswith("Summarise"):
            assert request.on_text is None
            return "A summary."
        return "Done." if "A summary." in request.messages[0].text else call("look")

    agent = Agent("A", tools=[look], compact_at=1000)
    async with serve(agent, model=ScriptedModel({"A": script})) as client:
        viewer = await Viewer().read((await client.start("A", "Hi", stream=True)).events())
    assert any(event.compacted for event in viewer.of_type("turn_ended"))
    assert viewer.ever_shown == "Done."


async def test_thinking_with_no_opening_tag_is_taken_back_and_then_expected(serve):
    model = Typist()
    async with serve(Agent("A"), model=model) as client:
        async with watching(await client.start("A", "Hi", stream=True)) as viewer:
            model.type("Hm.\n")
            await viewer.shows("Hm.\n")
            model.type("</think>\n", "Hello")
            await viewer.shows("Hello")
            model.type(None)
            await viewer.reading

        run = await client.spawn("A", "Hi", stream=True)
        model.type("Hm.\n")
        await eventually(model.queue.empty)
        await run.interrupt()
        async with watching(run) as viewer:
            [ended] = await eventually(lambda: viewer.of_type("turn_ended"))
        assert not (ended.text or viewer.ever_shown)
        await run.close()


async def test_a_store_that_is_away_loses_only_drafts(serve, own_postgres, caplog):
    model = Typist()
    async with serve(Agent("A"), model=model, store=own_postgres.url) as client:
        run = await client.start("A", "Hi", stream=True)
        async with watching(run) as viewer:
            model.type("One ")
            await viewer.shows("One ")
            await asyncio.to_thread(own_postgres.stop)
            model.type("two ")
            await eventually(lambda: "cannot be streamed" in caplog.text)
            await asyncio.to_thread(own_postgres.start)
            await viewer.shows("One two ")
            await asyncio.to_thread(own_postgres.stop)
            model.type("three.", None)
            await viewer.reading
    assert viewer.ever_shown == "One two three."
