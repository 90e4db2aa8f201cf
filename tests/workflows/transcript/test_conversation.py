import asyncio

import pytest
from temporalio.client import Client as TemporalClient
from temporalio.worker import Worker

from batonpass import Agent, Budget, Client, ConfigError, ModelError, Plugin, RunFailed, tool
from batonpass.activities.context.compaction import INSTRUCTIONS
from batonpass.testing import ScriptedModel, call
from batonpass.worker.devserver.server import embedded_server
from batonpass.worker.serving import serving
from tests.waiting import eventually


@tool(needs_approval=True)
def hold() -> str:
    return "held"


@tool
def step() -> str:
    return "stepped"


def heard(request):
    """Calls the tool that a message names first. Its answer is all that users have said."""
    last = request.messages[-1]
    name = last.text.split()[0]
    if last.role == "user" and name in [each.name for each in request.tools]:
        return call(name)
    return "|".join(message.text for message in request.messages if message.role == "user")


AGENT = Agent("A", tools=[hold, step])
HEARD = ScriptedModel({"A": heard, "B": heard})


async def say(client, text, agent="A", conversation_id="c", **options):
    run = await client.start(agent, text, conversation_id=conversation_id, **options)
    return await run.result()


async def waits_for(run, holder):
    async def check():
        return (await run.status()).waiting_for == holder.id

    await eventually(check)


async def test_the_last_agent_continues_where_temporal_has_no_history(serve, store_url):
    """A fresh server stands for retention, since deleting a run takes Temporal half a minute."""
    agent = Agent("A", subagents=[Agent("B", tools=[hold]).handoff])
    async with serve(agent, model=HEARD, store=store_url) as client:
        await say(client, "handoff_to_B")
        await (await client.start("A", "hold", conversation_id="c")).wait()
    async with embedded_server() as fresh:
        client = await Client.connect(fresh.address, store=store_url)
        async with serving(client, Plugin([agent], model=HEARD, store=store_url)):
            later = await say(client, "two")
            other = await say(client, "three", conversation_id="d")
    assert (later.last_agent, later.output) == ("B", "handoff_to_B|two")
    assert (other.last_agent, other.output) == ("A", "three")


async def test_runs_at_once_take_turns_and_lose_nothing(serve, store_url):
    async with serve(AGENT, model=HEARD, store=store_url) as client:
        first = await client.start("A", "hold", conversation_id="c")
        [request] = await first.wait()
        others = [await client.start("A", f"step {n}", conversation_id="c") for n in (1, 2)]
        for run in others:
            await waits_for(run, first)
        await first.approve(request.id)
        second, third = sorted([(await run.result()).output for run in others], key=len)
        assert third.startswith(second)
        assert sorted(third.split("|")) == ["hold", "step 1", "step 2"]
        assert (await say(client, "last")).output == f"{third}|last"
        assert (await others[0].status()).waiting_for is None


async def test_runs_that_race_to_open_a_conversation_take_turns(serve, store_url):
    async with serve(AGENT, model=HEARD, store=store_url) as client:
        results = await asyncio.gather(*(say(client, f"step {n}") for n in range(3)))
    assert sorted(result.output.count("step") for result in results) == [1, 2, 3]


async def test_a_terminated_holder_frees_it_and_a_cancelled_waiter_leaves(serve, store_url):
    async with serve(AGENT, model=HEARD, store=store_url) as client:
        await say(client, "one")
        holder = await client.start("A", "hold", conversation_id="c")
        await holder.wait()
        leaver, waiter = [await client.start("A", t, conversation_id="c") for t in ("no", "two")]
        await waits_for(leaver, holder)
        await waits_for(waiter, holder)
        await leaver.cancel()
        with pytest.raises(RunFailed, match="cancelled"):
            await leaver.result()
        await holder.handle.terminate()
        assert (await waiter.result()).output == "one|two"


async def test_a_retried_run_adds_its_messages_once(serve, store_url):
    faults = {"step 1": ModelError("Before any work."), "stepped": ModelError("After some.")}
    model = ScriptedModel({"A": lambda r: faults.pop(r.messages[-1].text, None) or heard(r)})
    async with serve(AGENT, model=model, store=store_url) as client:
        failed = await client.start("A", "step 1", conversation_id="c")
        for _ in range(2):
            with pytest.raises(RunFailed):
                await failed.result()
            await failed.retry()
        await failed.result()

        # This one saves when it stops at its limit, and again when it is done.
        short = await client.start("A", "step 2", conversation_id="c", budget=Budget(max_turns=1))
        assert (await short.result()).status == "incomplete"
        await short.retry(budget=Budget(max_turns=5))
        await short.result()
        assert (await say(client, "three")).output == "step 1|step 2|three"
    roles = [message.role for message in model.requests[-1].messages]
    assert roles == ["user", "assistant", "tool", "assistant"] * 2 + ["user"]


async def test_a_failed_or_cancelled_run_adds_its_work_but_no_unanswered_message(serve):
    def respond(request):
        fails = request.messages[-1].text in ("poison", "stepped")
        return ModelError("Broken.") if fails else heard(request)

    model = ScriptedModel({"A": respond})
    async with serve(AGENT, Agent("B", startable=False), model=model) as client:
        for text, agent in [("let me in", "B"), ("step", "A"), ("poison", "A")]:
            with pytest.raises(RunFailed):
                await say(client, text, agent)
        cancelled = await client.start("A", "hold", conversation_id="c")
        await cancelled.wait()
        await cancelled.cancel()
        assert (await say(client, "last")).output == "step|hold|last"
    done, undone = (m.text for m in model.requests[-1].messages if m.role == "tool")
    assert done == "stepped" and "The run stopped" in undone


async def test_a_retried_runs_summary_does_not_hide_what_was_said_meanwhile(serve):
    faults = [ModelError("Too long.", context_overflow=True), ModelError("Broken.")]

    def respond(request):
        if request.instructions == INSTRUCTIONS:
            return "Summary."
        return faults.pop() if faults and request.messages[-1].role == "tool" else heard(request)

    async with serve(AGENT, model=ScriptedModel({"A": respond})) as client:
        failed = await client.start("A", "step", conversation_id="c")
        with pytest.raises(RunFailed):
            await failed.result()
        await say(client, "meanwhile")
        await failed.retry()
        assert "Summary." in (await failed.result()).output
        assert "meanwhile" in (await say(client, "last")).output


async def test_a_long_lived_agent_holds_it_until_it_ends_and_saves_at_each_rest(serve):
    async with serve(AGENT, model=HEARD) as client:

        async def has_saved(count):
            return len(await client.store.conversations.read("c", 100)) == count

        await say(client, "one")
        agent = await client.spawn("A", "two", conversation_id="c")
        await eventually(lambda: has_saved(4))
        waiter = await client.start("A", "four", conversation_id="c")
        await waits_for(waiter, agent)
        await agent.send("three")
        await eventually(lambda: has_saved(6))
        await agent.close()
        assert (await waiter.result()).output == "one|two|three|four"


async def test_a_run_that_continues_as_new_keeps_its_turn(serve):
    def respond(request):
        made = sum(message.role == "tool" for message in request.messages)
        if request.messages[-1].text == "one" or made == 7:
            return heard(request)
        return call("hold" if made in (0, 6) else "step")

    model = ScriptedModel({"A": respond})
    async with serve(AGENT, model=model, max_history_events=40) as client:
        await say(client, "one")
        run = await client.start("A", "two", conversation_id="c")
        [first] = await run.wait()
        waiter = await client.start("A", "three", conversation_id="c")
        await waits_for(waiter, run)
        await run.approve(first.id)
        [last] = await run.wait(besides=[first.id])
        described = await run.handle.describe()
        assert described.run_id != described.raw_info.first_run_id
        await run.approve(last.id)
        assert (await waiter.result()).output == "one|two|three"
    assert len(model.requests[-1].messages) == 2 + 16 + 1


def asking(tool_name):
    """Passes each message to a subagent, and gives its answer."""

    def respond(request):
        last = request.messages[-1]
        return call(tool_name, input=f"about {last.text}") if last.role == "user" else last.text

    return respond


async def test_a_subagent_keeps_its_own_apart_from_its_parents(serve):
    child = Agent("B")
    keeps = Agent("A", subagents=[child.delegate(conversation=True)])
    forgets = Agent("F", subagents=[child.delegate])
    model = ScriptedModel({"A": asking("B"), "F": asking("B"), "B": heard})
    async with serve(keeps, forgets, model=model) as client:
        await say(client, "one")
        assert (await say(client, "two")).output == "about one|about two"
        assert [m.text for m in model.requests[-1].messages if m.role == "user"] == ["one", "two"]
        assert (await say(client, "other", conversation_id="d")).output == "about other"
        assert len(await client.store.conversations.read("c/B", 100)) == 4
        assert (await say(client, "pry", "B", conversation_id="c/B")).output == "pry"
        await say(client, "one", "F", conversation_id="e")
        assert (await say(client, "two", "F", conversation_id="e")).output == "about two"


async def test_without_an_id_a_subagents_conversation_lasts_for_the_run(serve):
    agent = Agent("A", subagents=[Agent("B").delegate(conversation=True)])
    calls = [call("B", input="x"), call("B", input="y")]
    script = [calls, call("B", input="z"), lambda request: request.messages[-1].text]
    async with serve(agent, model=ScriptedModel({"A": script, "B": heard})) as client:
        for _ in range(2):
            assert (await say(client, "Go", conversation_id=None)).output in ("x|y|z", "y|x|z")


async def test_the_longest_ids_and_names_fit(serve, store_url, run_id):
    name, longest = "%" * 200, "/" * 199
    agent = Agent("A", subagents=[Agent(name).delegate(tool_name="B", conversation=True)])
    model = ScriptedModel({"A": asking("B"), name: heard})
    async with serve(agent, model=model, store=store_url) as client:
        await say(client, "one", conversation_id=f"{longest}é", id=run_id.ljust(255, "x"))
        assert (await say(client, "new", conversation_id=f"{longest}\0")).output == "about new"
        later = await say(client, "two", conversation_id=f"{longest}é")
    assert later.output == "about one|about two"


async def test_an_ordinary_run_never_touches_the_store(serve, tmp_path, monkeypatch):
    for name in ("HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    agent = Agent("A", subagents=[Agent("B", tools=[step]).delegate])
    script = [call("step")] * 6 + ["Done."]
    model = ScriptedModel({"A": asking("B"), "B": script})
    async with serve(agent, model=model, store=None, max_history_events=40) as client:
        assert (await say(client, "Go", conversation_id=None)).output == "Done."
        assert not list(tmp_path.iterdir())
        await say(client, "Go")
        assert list(tmp_path.iterdir())


async def test_off_loopback_a_worker_asks_for_an_explicit_store(tmp_path):
    async def configure(address, **options):
        plugin = Plugin([AGENT], **options)
        client = await TemporalClient.connect(address, lazy=True, plugins=[plugin])
        return plugin.configure_worker(
            Worker.__init__.__kwdefaults__ | {"client": client, "task_queue": "any"}
        )

    for address in ("temporal.invalid:1", "192.0.2.1:1"):
        with pytest.raises(ConfigError, match="Set BATONPASS_STORE"):
            await configure(address)
        assert await configure(address, store=f"sqlite:///{tmp_path / 'store.db'}")
    for address in ("localhost:1", "127.0.0.1:1", "[::1]:1"):
        assert await configure(address)
