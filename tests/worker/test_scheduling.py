"""Priority, fairness between labels, and the heartbeat timeout."""

import asyncio
import base64
import json
from contextlib import AsyncExitStack

import pytest

from batonpass import Agent, ConfigError, ModelError, Plugin, Refused, RunFailed, tool
from batonpass.store.keys import VARIABLE
from batonpass.testing import ScriptedModel, call
from batonpass.worker.devserver import server
from tests.haste import SERVER_SETTINGS
from tests.held import Held, turn_of
from tests.trees import count, histories
from tests.waiting import eventually


@tool
async def look() -> str:
    return "Seen."


LEAF = Agent("Leaf", tools=[look])
TOP = Agent("Top", subagents=[LEAF.delegate])


def script(looks=1):
    return {"Top": [call("Leaf", input="Go"), "Done."], "Leaf": [*[call("look")] * looks, "Done."]}


async def priorities(client, id, of_workflows=True):
    """Those of every execution and activity in the tree."""
    found = set()
    for history in await histories(client, id):
        for event in history.events:
            body = getattr(event, event.WhichOneof("attributes"))
            is_start = event.HasField("workflow_execution_started_event_attributes")
            if event.HasField("activity_task_scheduled_event_attributes") or (
                is_start and (of_workflows or history.workflow_id != id)
            ):
                found.add((body.priority.priority_key, body.priority.fairness_key))
    return found


async def order_behind_a_backlog(serve, **options):
    """How many of a backlog of 12 turns go before one that is queued after them."""
    held = Held()
    async with serve(Agent("A"), model=held.model, max_model_calls=1) as client:
        await client.start("A", "first", label="batch")
        await eventually(lambda: held.inputs)
        for _ in range(12):
            await turn_of(await client.start("A", "backlog", label="batch"))
        late = await client.start("A", "late", **options)
        await turn_of(late)
        while "late" not in held.inputs:
            calls = len(held.inputs)
            held.release()
            await eventually(lambda calls=calls: len(held.inputs) > calls)
    return held.inputs.index("late") - 1


@pytest.mark.parametrize("options", [{"label": "chat"}, {"label": "batch", "priority": 1}], ids=str)
async def test_another_label_or_a_higher_priority_passes_a_backlog(serve, options):
    assert await order_behind_a_backlog(serve, **options) <= 3


async def test_the_same_label_waits_behind_its_backlog(serve):
    assert await order_behind_a_backlog(serve, label="batch") >= 10


class TestAServerWithNoneOfOurSettings:
    @pytest.fixture
    def temporal_address(self, monkeypatch):
        # It keeps our one partition, without which no order is exact enough to test.
        partitions = {k: v for k, v in server.DYNAMIC_CONFIG.items() if k.endswith("Partitions")}
        monkeypatch.setattr(server, "DYNAMIC_CONFIG", SERVER_SETTINGS | partitions)
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            stack = AsyncExitStack()
            yield runner.run(stack.enter_async_context(server.embedded_server())).address
            runner.run(stack.aclose())

    async def test_runs_work_and_priority_holds_but_labels_share_one_line(self, serve):
        async with serve(TOP, model=ScriptedModel(script())) as client:
            run = await client.start("Top", "Go", label="acme", priority=2)
            assert (await run.result()).output == "Done."
        assert await order_behind_a_backlog(serve, label="chat") >= 10
        assert await order_behind_a_backlog(serve, label="batch", priority=1) <= 3


async def test_children_and_later_executions_inherit_them(serve):
    async with serve(TOP, model=ScriptedModel(script(4)), max_history_events=20) as client:
        run = await client.start("Top", "Go", label="acme", priority=2)
        await run.result()
        assert count(await histories(client, run.id), "workflow_execution_continued_as_new")
        assert await priorities(client, run.id) == {(2, "acme")}


async def test_a_retry_and_a_fork_keep_them(serve):
    async with serve(TOP, model=ScriptedModel({"Top": [ModelError("down")]})) as client:
        run = await client.start("Top", "Go", label="acme", priority=5)
        with pytest.raises(RunFailed):
            await run.result()
    async with serve(TOP, model=ScriptedModel(script())) as client:
        retried = await client.get(run.id).retry()
        await retried.result()
        forked = await retried.fork(at=1)
        await forked.result()
        for each in (retried, forked):
            assert await priorities(client, each.id) == {(5, "acme")}


async def test_a_run_that_temporals_own_tools_start_takes_them_from_its_input(serve, run_id):
    start = {"agent": "Top", "input": "Go", "label": "acme", "priority": 1}
    async with serve(TOP, model=ScriptedModel(script())) as client:
        await client.temporal.execute_workflow(
            "AgentRun", start, id=run_id, task_queue=client.task_queue
        )
        assert await priorities(client, run_id, of_workflows=False) == {(1, "acme")}


@pytest.mark.parametrize(("label", "encrypted"), [("é" * 40, False), ("acme", True)])
async def test_a_long_or_secret_label_becomes_one_digest(serve, monkeypatch, label, encrypted):
    if encrypted:
        monkeypatch.setenv(VARIABLE, base64.b64encode(bytes(32)).decode())
    async with serve(TOP, model=ScriptedModel(script())) as client:
        run = await client.start("Top", "Go", label=label)
        await run.result()
        [(_, key)] = await priorities(client, run.id)
    assert 0 < len(key) <= 64 and label not in key


async def test_show_gives_the_priority(app, cli):
    started = await cli("run", "A", "Go", "--priority", "2", "--detach")
    assert "priority 2" in (await cli("show", started.stdout.strip())).stdout
    shown = json.loads((await cli("show", started.stdout.strip(), "--json")).stdout)
    assert shown["tree"][0]["priority"] == 2


async def test_a_priority_that_temporal_does_not_have_is_refused(app):
    client = await app.client()
    for priority in (0, 6, True, "1", 1.5):
        with pytest.raises(Refused, match="priority"):
            await client.start("A", "Go", priority=priority)


async def test_a_long_call_heartbeats_within_the_plugins_timeout(serve):
    held = Held()
    async with serve(Agent("A"), model=held.model, heartbeat_timeout=4) as client:
        run = await client.start("A", "Go")

        async def has_outlasted_it():
            turn = await turn_of(run)
            return turn.last_heartbeat_time.seconds - turn.last_started_time.seconds > 4 and turn

        turn = await eventually(has_outlasted_it)
    assert (turn.attempt, turn.activity_options.heartbeat_timeout.seconds) == (1, 4)


def test_the_heartbeat_timeout_comes_from_the_option_the_variable_or_the_default(monkeypatch):
    monkeypatch.delenv("BATONPASS_HEARTBEAT_TIMEOUT")
    assert Plugin().heartbeat_timeout == 20
    monkeypatch.setenv("BATONPASS_HEARTBEAT_TIMEOUT", "90")
    assert (Plugin().heartbeat_timeout, Plugin(heartbeat_timeout=5).heartbeat_timeout) == (90, 5)
    for seconds in (0, 1, 4000, float("nan")):
        with pytest.raises(ConfigError, match="heartbeat_timeout must be from 2"):
            Plugin(heartbeat_timeout=seconds)
    monkeypatch.setenv("BATONPASS_HEARTBEAT_TIMEOUT", "20s")
    with pytest.raises(ConfigError, match=r"BATONPASS_HEARTBEAT_TIMEOUT .* not '20s'"):
        Plugin()
