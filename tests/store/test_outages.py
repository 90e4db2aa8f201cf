"""Runs on a store that is stopped, locked or read-only."""

import asyncio
import os
import sqlite3
from contextlib import asynccontextmanager, closing, contextmanager
from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from temporalio import activity

from batonpass import Agent, Client, Plugin, ToolContext, memory_tools, tool
from batonpass.store import StoreUnavailable
from batonpass.store.outages import Waiting, waiting_for_store
from batonpass.testing import ScriptedModel, call
from batonpass.types.errors import ConfigError
from batonpass.worker.serving import serving
from tests import trees
from tests.files.samples import png, shown
from tests.postgres import make_read_only
from tests.waiting import eventually, requests

LARGE = "x" * 200_000
# Longer than the heartbeat timeout. Set the variable to 600 to try the promised ten minutes.
OUTAGE = timedelta(seconds=int(os.environ.get("BATONPASS_TEST_OUTAGE_SECONDS", "13")))


@contextmanager
def read_only(url):
    make_read_only(url, True)
    try:
        yield
    finally:
        make_read_only(url, False)


@contextmanager
def stopped(server):
    server.stop()
    try:
        yield
    finally:
        server.start()


@contextmanager
def locked(url):
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"), isolation_level=None)) as db:
        db.execute("BEGIN EXCLUSIVE")
        yield


async def waiting_for(client, run, at_least=timedelta(0), timeout=40):
    """What the run's activity says that it waits for, once it has lasted so long."""

    async def check():
        for each in (await run.handle.describe()).raw_description.pending_activities:
            lasted = each.last_heartbeat_time.ToDatetime() - each.last_started_time.ToDatetime()
            notes = await client.temporal.data_converter.decode(each.heartbeat_details.payloads)
            if notes and lasted >= at_least:
                return notes[0].get("waiting_for")
        if at_least:
            await asyncio.sleep(0.5)

    return await eventually(check, timeout=timeout + at_least.total_seconds())


async def attempts(run):
    events = (await run.handle.fetch_history()).events
    return {e.activity_task_started_event_attributes.attempt for e in events} - {0}


class Shop:
    """An agent whose tool pays at most once, and returns its receipt when the test says so."""

    def __init__(self, receipt=LARGE):
        self.paid, self.may_return = [], asyncio.Event()

        @tool
        async def pay() -> str:
            self.paid.append(activity.info().attempt)
            await self.may_return.wait()
            return receipt

        self.agent = Agent("Shop", tools=[pay])
        self.model = ScriptedModel({"Shop": [call("pay"), "Paid."]})

    async def start(self, client):
        run = await client.start("Shop", "Pay")
        await eventually(lambda: self.paid)
        return run


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["stopped", "read-only", "locked"])
async def test_runs_wait_out_an_outage_and_repeat_nothing(serve, cli, request, sqlite_url, fault):
    if fault == "stopped":
        server = request.getfixturevalue("own_postgres")
        url, outage = server.url, stopped(server)
    elif fault == "read-only":
        url = request.getfixturevalue("postgres_url")
        outage = read_only(url)
    else:
        url, outage = sqlite_url, locked(sqlite_url)
    shop, is_away, made = Shop(), asyncio.Event(), []

    def in_the_outage(line):
        async def reply(request):
            await is_away.wait()
            return line

        return reply

    @tool(needs_approval=True)
    def copy(text: str) -> str:
        made.append("copy")
        return "Made."

    model = ScriptedModel(
        {
            "Shop": [call("pay"), "Paid."],
            "Writer": [in_the_outage(LARGE)],
            "Keeper": [in_the_outage(call("remember", text="Tea")), "Kept."],
            # The turn's result fits history, but not the memo: a workflow task stores that.
            "Copier": [in_the_outage(call("copy", text=LARGE[:40_000])), "Copied."],
        }
    )

    async def is_shown():
        shown = await cli("show", runs[3].id, BATONPASS_STORE=url)
        return "waiting for the store: The store (" in shown.stdout

    others = Agent("Writer"), Agent("Keeper", tools=memory_tools), Agent("Copier", tools=[copy])
    async with serve(shop.agent, *others, model=model, store=url) as client:
        runs = [await shop.start(client)]
        runs += [await client.start(agent.name, "Go") for agent in others]
        with outage:
            shop.may_return.set(), is_away.set()
            chat = await client.start("Writer", "Go", conversation_id="c")
            await waiting_for(client, runs[0], OUTAGE)
            for run in [*runs[:3], chat]:
                assert "The store (" in await waiting_for(client, run)
            await eventually(is_shown)
        async with asyncio.timeout(60):
            [request] = await requests(runs[3], 1)
            await runs[3].approve(request.id)
            outputs = [(await run.result()).output for run in [*runs, chat]]
        assert (outputs == ["Paid.", LARGE, "Kept.", "Copied.", LARGE]) is True
        assert [await attempts(run) for run in [*runs[:2], runs[3]]] == [{1}] * 3
        assert len(await client.store.memory.recall("Keeper", None, "")) == 1
        assert await client.store.outage() is None
    assert (shop.paid, made, len(model.requests)) == ([1], ["copy"], 8)
    assert not any(is_error for each in model.requests for _, is_error in trees.results(each))


@pytest.mark.parametrize(
    ("size", "text"), [(200_000, "xxx"), (2**21, "The call ran, but its result is lost. The store")]
)
async def test_a_worker_that_stops_in_an_outage_reports_a_finished_call(
    serve, postgres_url, size, text
):
    shop = Shop("x" * size)
    worker = serve(shop.agent, model=shop.model, store=postgres_url)
    run = await shop.start(client := await worker.__aenter__())
    with read_only(postgres_url):
        shop.may_return.set()
        assert "read-only" in await waiting_for(client, run)
        await worker.__aexit__(None, None, None)
    async with serve(shop.agent, model=shop.model, store=postgres_url) as client:
        assert (await client.get(run.id).result()).output == "Paid."
    [(result, _)] = trees.results(shop.model.requests[-1])
    assert (result[: len(text)], shop.paid) == (text, [1])


@asynccontextmanager
async def cancelled_in_an_outage(shop, client, url):
    """A run that is cancelled while its tool's result waits. The outage lasts for the block."""
    run = await shop.start(client)
    with read_only(url):
        shop.may_return.set()
        await waiting_for(client, run)
        await run.cancel()
        yield run


async def test_a_cancel_in_an_outage_keeps_a_finished_calls_file(serve, postgres_url):
    receipt = png()
    shop = Shop(receipt)
    async with serve(shop.agent, model=shop.model, store=postgres_url) as client:
        async with cancelled_in_an_outage(shop, client, postgres_url) as run:
            await run.wait()
        result = await (await run.retry()).result()
        [file] = shop.model.requests[-1].messages[-1].files
        assert (result.output, shop.paid, file.data) == ("Paid.", [1], receipt.data)
        assert await client.read_file(result.artifacts[0].file) == receipt


async def test_a_file_kept_in_history_reaches_a_child_across_continue_as_new(serve, postgres_url):
    receipt = png()
    shop = Shop(receipt)
    agent = Agent("Shop", tools=shop.agent.tools, subagents=[Agent("Clerk").bidirectional])
    filing = call("handoff_to_Clerk", input="File it.", artifacts=[receipt.name])
    model = ScriptedModel({"Shop": [call("pay"), *[filing] * 6, "Paid."], "Clerk": ["Filed."]})
    async with serve(agent, model=model, store=postgres_url, max_history_events=50) as client:
        async with cancelled_in_an_outage(shop, client, postgres_url) as run:
            await run.wait()
        result = await (await run.retry()).result()
        assert await client.read_file(result.artifacts[0].file) == receipt
        found = await trees.histories(client, run.id)
    assert trees.count(found, "workflow_execution_continued_as_new")
    assert [shown(request) for request in model.requests[1:]] == [[receipt.data]] * 13


async def test_a_cancel_in_an_outage_keeps_a_finished_calls_result(serve, postgres_url):
    shop = Shop()
    async with (
        serve(shop.agent, model=shop.model, store=postgres_url) as client,
        cancelled_in_an_outage(shop, client, postgres_url) as run,
    ):

        async def has_result():
            return any(e.ByteSize() > len(LARGE) for e in (await run.handle.fetch_history()).events)

        await eventually(has_result)
    assert shop.paid == [1]


async def test_a_tool_that_times_out_for_want_of_the_store_uses_up_no_attempt(serve, postgres_url):
    tried = []

    @tool(idempotent=True, timeout=0.5, max_attempts=2)
    async def note(ctx: ToolContext) -> str:
        tried.append(activity.info().attempt)
        await memory_tools[0]("Tea", ctx)
        return "Noted."

    model = ScriptedModel({"Keeper": [call("note"), "Done."]})
    async with serve(Agent("Keeper", tools=[note]), model=model, store=postgres_url) as client:
        with read_only(postgres_url):
            run = await client.start("Keeper", "Go")
            await eventually(lambda: len(tried) > 2, 10)
        await run.result()
    assert trees.results(model.requests[-1]) == [("Noted.", False)]


@pytest.mark.slow
async def test_a_call_whose_query_cannot_be_answered_waits_for_the_store(serve, postgres_url):
    is_away = asyncio.Event()

    @tool
    def measure(ctx: ToolContext) -> int:
        return len(ctx.artifacts["scan"].value)

    async def reply(request):
        await is_away.wait()
        return call("measure")

    model = ScriptedModel({"Reader": [reply, "Done."]})
    async with serve(Agent("Reader", tools=[measure]), model=model, store=postgres_url) as client:
        run = await client.start("Reader", "Go", artifacts={"scan": "x" * 2**21})
        await eventually(lambda: model.requests)
        with read_only(postgres_url):
            is_away.set()
            assert "read-only" in await waiting_for(client, run, timeout=100)
        await run.result()
    assert trees.results(model.requests[-1]) == [(str(2**21), False)]


@pytest.mark.parametrize("event", ["shutdown", "cancel"])
async def test_a_call_that_waits_for_its_input_has_not_started(serve, own_postgres, run_id, event):
    sent, url = [], own_postgres.url

    @tool(task_queue=run_id)
    def send(text: str) -> str:
        sent.append(len(text))
        return "Sent."

    async def is_queued():
        pending = (await run.handle.describe()).raw_description.pending_activities
        return any(each.activity_type.name == "batonpass.tool" for each in pending)

    async def says_so():
        events = (await run.handle.fetch_history()).events
        return any(b'"not_started":true' in each.SerializeToString() for each in events)

    agent = Agent("Mailer", tools=[send])
    model = ScriptedModel({"Mailer": [call("send", text=LARGE), "Done."]})
    async with serve(agent, model=model, store=url) as client:
        run = await client.start("Mailer", "Go")
        await eventually(is_queued)
        plugin = Plugin([agent], model=model, store=url)
        other = Client(client.temporal, run_id, client.store)
        async with plugin._opened(client.temporal):
            with stopped(own_postgres):
                async with serving(other, plugin):
                    assert "The store (" in await waiting_for(client, run)
                    if event == "cancel":
                        await run.handle.cancel()
                        await eventually(says_so)
            if event == "shutdown":
                async with serving(other, plugin):
                    await run.result()
                assert trees.results(model.requests[-1]) == [("Sent.", False)]
    assert sent == ([len(LARGE)] if event == "shutdown" else [])


async def test_a_call_on_the_wrong_store_names_it_and_waits_for_another_worker(
    serve, tmp_path, run_id, caplog
):
    sent = []

    @tool(task_queue=run_id)
    def send(text: str) -> str:
        sent.append(len(text))
        return "Sent."

    async def failure():
        pending = (await run.handle.describe()).raw_description.pending_activities
        return pending and pending[0].last_failure.message

    agent = Agent("Mailer", tools=[send])
    model = ScriptedModel({"Mailer": [call("send", text=LARGE), "Done."]})
    async with serve(agent, model=model) as client:
        run = await client.start("Mailer", "Go")
        async with tool_worker(client, agent, run_id, f"sqlite:///{tmp_path}/other.db"):
            cause = await eventually(failure)
        assert f"The store ({tmp_path}/other.db) has no payload" in cause
        assert "BATONPASS_STORE" in cause
        assert cause in caplog.text
        async with tool_worker(client, agent, run_id, f"sqlite:///{tmp_path}/store.db"):
            await run.result()
    assert (sent, trees.results(model.requests[-1])) == ([len(LARGE)], [("Sent.", False)])


async def test_a_workflow_task_on_the_wrong_store_names_it(serve, cli, tmp_path, caplog):
    agent = Agent("Reader", model=ScriptedModel({"Reader": ["Read."]}))
    async with serve(agent) as client:
        pass
    run = await client.start("Reader", LARGE)
    cause = f"The store ({tmp_path}/other.db) has no payload"

    async def is_shown():
        return cause in " ".join((await cli("show", run.id)).stdout.split())

    async with tool_worker(client, agent, client.task_queue, f"sqlite:///{tmp_path}/other.db"):
        await eventually(is_shown)
    assert cause in caplog.text
    async with tool_worker(client, agent, client.task_queue, f"sqlite:///{tmp_path}/store.db"):
        assert (await run.result()).output == "Read."


@asynccontextmanager
async def tool_worker(client, agent, task_queue, store):
    address = client.temporal.service_client.config.target_host
    other = await Client.connect(address, task_queue=task_queue, store=store)
    async with serving(other, Plugin([agent], model=ScriptedModel({}), store=store)):
        yield
    await other.store.close()


@pytest.mark.slow
async def test_a_worker_that_starts_in_an_outage_waits_for_the_store(app, own_postgres):
    app.write("""
        from batonpass import Agent
        from batonpass.testing import ScriptedModel
        greeter = Agent("Greeter", model=ScriptedModel({"Greeter": ["Hello."]}))
    """)
    with stopped(own_postgres):
        starting = asyncio.create_task(app.start(BATONPASS_STORE=own_postgres.url))
        await eventually(lambda: any("Trying again" in app.output(each) for each in app.logs))
        assert not starting.done()
    assert await app.stop(await starting) == 0


async def test_connections_to_a_demoted_server_are_dropped(open_store, postgres_url):
    store = open_store(postgres_url)
    key = await store.blobs.put(b"data")
    with read_only(postgres_url):
        assert await asyncio.gather(*(store.blobs.get(key) for _ in range(8))) == [b"data"] * 8
        with pytest.raises(StoreUnavailable, match="read-only"):
            await store.blobs.put(b"more")
    await asyncio.gather(*(store.blobs.put(b"more") for _ in range(8)))


async def test_a_check_does_not_wait_for_a_database_that_does_not_exist(open_store, postgres_url):
    with waiting_for_store(Waiting(3600)), pytest.raises(ConfigError, match="does not exist"):
        await asyncio.wait_for(
            open_store(urlsplit(postgres_url)._replace(path="/absent").geturl()).check(), 30
        )


async def test_a_look_at_a_locked_store_gives_up_on_the_lock(open_store, sqlite_url):
    store = open_store(sqlite_url)
    await store.check()
    with locked(sqlite_url):
        assert "locked" in await store.outage()
        await asyncio.wait_for(store.close(), 20)
    assert await store.outage() is None
