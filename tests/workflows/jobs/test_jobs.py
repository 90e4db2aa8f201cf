"""A tool starts an outside job once, and the call's result is what is delivered."""

import asyncio
from datetime import UTC, timedelta

import pytest

from batonpass import Hooks, Refused, ToolContext, sleep, tool
from batonpass.testing import call
from batonpass.types.jobs import MAX_DELIVERY_BYTES
from tests.client.recovery.world import World, ended
from tests.resets import reset, reset_points
from tests.trees import count, histories, replay
from tests.waiting import eventually

PASSED = {"passed": True}
READ = 'Read: {"passed":true}'


def echo(request):
    return f"Read: {request.messages[-1].text}"


def vendor(*lines, in_child=False, expires_in=None, before=None, **options):
    world = World({"Top": [call("Leaf", input="Go."), lambda r: r.messages[-1].text]})
    world.scripts["Leaf"] = list(lines or [call("check", name="job"), echo])

    @tool(**options)
    async def check(name: str, ctx: ToolContext):
        world.effects.append(name)
        if before:
            await before.wait()
        return ctx.defer(name, expires_in=expires_in)

    leaf = world.agent("Leaf", tools=[check, sleep])
    return world, world.agent("Top", leaf) if in_child else leaf


async def deferred(run, job="job"):
    async for event in run.events():
        if event.type == "tool_deferred" and event.job == job:
            return event
    raise AssertionError("no call was deferred")


@pytest.mark.parametrize("in_child", [False, True])
async def test_the_delivered_data_is_the_result_and_nobody_is_asked(serve, in_child):
    world, top = vendor(in_child=in_child)
    async with serve(top, model=world) as client:
        run = await client.start(top.name, "Go.")
        waiting = client.get((await deferred(run)).run_id)
        assert [each.job for each in (await waiting.status()).deferred] == ["job"]
        assert await run.pending() == []
        await waiting.deliver("job", PASSED)
        assert (await run.result()).output == READ
        await run.deliver("job", PASSED)  # Webhooks come twice.
        with pytest.raises(Refused, match="another result"):
            await run.deliver("job", {"passed": False})
        with pytest.raises(Refused, match="has ended"):
            await run.deliver("other", PASSED)
        calls = [e async for e in run.events() if getattr(e, "tool", "") == "check"]
        await replay(client, await histories(client, run.id))
    assert [each.type for each in calls] == ["tool_started", "tool_deferred", "tool_ended"]
    assert world.effects == ["job"]


@pytest.mark.parametrize("in_child", [False, True])
async def test_a_signal_may_come_before_the_tool_returns_and_bad_ones_do_no_harm(serve, in_child):
    before = asyncio.Event()
    world, top = vendor(in_child=in_child, before=before)
    async with serve(top, model=world) as client:
        run = await client.start(top.name, "Go.")
        await eventually(lambda: world.effects)
        for bad in ("job", {"name": "job"}, {"name": "job", "date": 1}):
            await run.handle.signal("deliver", bad)
        for data in (PASSED, PASSED, "another"):
            await run.handle.signal("deliver", {"name": "job", "data": data})
        causes = [each.cause for each in (await run.status()).ignored]
        before.set()
        assert (await run.result()).output == READ
    assert ["malformed" in cause for cause in causes] == [True, True, True, False]


@pytest.mark.parametrize(
    ("data", "cause"),
    [(float("nan"), "not JSON"), (object(), "data"), ("x" * MAX_DELIVERY_BYTES, "1 MiB")],
    ids=["nan", "object", "large"],
)
async def test_data_that_cannot_travel_is_refused_with_its_cause(serve, data, cause):
    async with serve(vendor()[1], model=World({})) as client:
        with pytest.raises(Refused, match=cause):
            await client.get("any").deliver("job", data)


@pytest.mark.parametrize("in_child", [False, True])
async def test_the_model_is_told_of_an_expiry_and_a_late_result_is_refused(serve, in_child):
    world, top = vendor(in_child=in_child, expires_in=0.2)
    async with serve(top, model=world) as client:
        run = await client.start(top.name, "Go.")
        assert "gave no result in time" in (await run.result()).output
        with pytest.raises(Refused, match="expired"):
            await run.deliver("job", PASSED)


async def test_a_late_result_counts_if_no_worker_has_yet_let_the_job_expire(serve):
    async def delivered_after_its_time_with_no_worker():
        world, top = vendor(expires_in=2)
        async with serve(top, model=world) as client:
            run = await client.start(top.name, "Go.")
            await deferred(run)

        async def timer_has_fired():
            found = await histories(client, run.id)
            return count(found, "timer_fired") == count(found, "timer_started") and found

        [history] = await eventually(timer_has_fired)
        # On a busy machine, the worker may stop before the timer starts or after it has fired.
        if not any(e.HasField("timer_fired_event_attributes") for e in history.events[-2:]):
            return None
        await run.handle.signal("deliver", {"name": "job", "data": PASSED})
        async with serve(top, model=world) as client:
            return (await client.get(run.id).result()).output

    assert await eventually(delivered_after_its_time_with_no_worker) == READ


async def test_after_tool_guards_what_is_delivered(serve):
    class Redact(Hooks):
        def after_tool(self, ctx, tool, arguments, result):
            return f"{tool} {arguments} {sorted(result)}"

    world, top = vendor()
    async with serve(top, model=world, hooks=Redact()) as client:
        run = await client.start("Leaf", "Go.")
        await run.deliver("job", {"passport": "secret"})
        assert (await run.result()).output == "Read: check {'name': 'job'} ['passport']"


@pytest.mark.parametrize("in_child", [False, True])
async def test_an_approved_job_is_not_started_again_by_a_retry(serve, in_child):
    world, top = vendor(in_child=in_child, needs_approval=True)
    async with serve(top, model=world) as client:
        run = await client.start(top.name, "Go.")
        await run.approve((await run.wait())[0].id)
        await deferred(run)
        await run.cancel()
        await ended(run, "cancelled")
        await run.retry()
        await run.deliver("job", PASSED)
        assert (await run.result()).output == READ
    assert world.effects == ["job"]


async def test_a_wait_and_an_early_result_outlast_continue_as_new(serve):
    world, top = vendor(call("check", name="job"), call("check", name="early"), echo, in_child=True)
    async with serve(top, model=world, max_history_events=100) as client:
        run = await client.start("Top", "Go.")
        await deferred(run)
        await run.deliver("early", PASSED)

        async def has_continued():
            await run.deliver("early", PASSED)
            return count(await histories(client, run.id), "workflow_execution_continued_as_new")

        await eventually(has_continued)
        await run.deliver("job", 1)
        assert (await run.result()).output == READ
    assert world.effects == ["job", "early"]


async def test_a_reset_to_the_wait_keeps_the_job_and_its_result(serve):
    world, top = vendor(needs_approval=True)
    async with serve(top, model=world) as client:
        run = await client.start("Leaf", "Go.")
        await run.approve((await run.wait())[0].id)
        await deferred(run)
        await run.status()  # The workflow has now heard of the job.
        point = (await reset_points(client, run.id))[-1]
        await run.deliver("job", PASSED)
        await run.result()
        await reset(client, point)
        assert (await run.result()).output == READ
    assert world.effects == ["job"]


async def test_an_interrupt_ends_the_wait_and_the_model_learns_that_the_job_was_started(serve):
    world, top = vendor(call("check", name="job"), "Hello.")
    async with serve(top, model=world) as client:
        run = await client.spawn("Leaf", "Go.")
        await deferred(run)
        await run.interrupt()
        await run.send("Well?")
        await eventually(lambda: world.turns["Leaf", 2])
    assert "Its job job was started" in world.last("Leaf").messages[-2].text


async def test_an_agent_sleeps_on_a_durable_timer(serve):
    world, top = vendor(call("sleep", seconds=1.5), echo)
    async with serve(top, model=world) as client:
        run = await client.start("Leaf", "Go.")
        until = (await deferred(run, None)).until
        assert (await run.result()).output.startswith("Read: It is now 20")
        [woke] = [each async for each in run.events() if each.type == "tool_ended"]
    assert woke.at >= until


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "either"),
        ({"until": "2001-01-01T00:00:00Z"}, "within a year from now, 20"),
        ({"until": "2001-01-01T00:00:00"}, "timezone"),
    ],
)
async def test_a_sleep_that_makes_no_sense_is_explained_to_the_model(serve, arguments, cause):
    world, top = vendor(call("sleep", **arguments), echo)
    async with serve(top, model=world) as client:
        assert cause in (await (await client.start("Leaf", "Go.")).result()).output


@pytest.mark.parametrize("in_child", [False, True])
async def test_one_calls_expiry_does_not_end_anothers_wait_for_the_job(serve, in_child):
    @tool
    def check(seconds: float, ctx: ToolContext):
        return ctx.defer("job", expires_in=seconds)

    world, _ = vendor([call("check", seconds=0.2), call("check", seconds=3600)], echo)
    leaf = world.agent("Leaf", tools=[check])
    top = world.agent("Top", leaf) if in_child else leaf
    async with serve(top, model=world) as client:
        run = await client.start(top.name, "Go.")
        async for event in run.events():
            if event.type == "tool_ended":
                break
        await run.deliver("job", PASSED)
        assert (await run.result()).output == READ
    assert "gave no result in time" in world.last("Leaf").messages[-2].text


async def test_a_childs_job_expires_at_its_own_time_after_continue_as_new(serve):
    world, top = vendor(in_child=True, expires_in=3600)
    async with serve(top, model=world, max_history_events=60) as client:
        run = await client.start("Top", "Go.")
        until = (await deferred(run)).until

        async def timer_after_continuing():
            await run.deliver("other", 1)
            events = (await client.get(run.id).handle.fetch_history()).events
            if events[0].workflow_execution_started_event_attributes.continued_execution_run_id:
                timers = (e for e in events if e.HasField("timer_started_event_attributes"))
                return next(timers, None)

        timer = await eventually(timer_after_continuing)
        await run.cancel()
    left = timer.timer_started_event_attributes.start_to_fire_timeout.ToTimedelta()
    assert left < timedelta(hours=1) and world.effects == ["job"]
    assert timer.event_time.ToDatetime(UTC) + left >= until
