"""A worker that is frozen, or that a tool kills or tries to stop; and what a tool's errors show."""

import asyncio
import itertools
import signal
import sys

import pytest
from temporalio import activity
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.workflowservice.v1 import PollActivityTaskQueueRequest
from temporalio.service import RPCError, RPCStatusCode

from batonpass import Agent, Client, Hooks, Plugin, ToolError, tool
from batonpass.activities import attempts
from batonpass.testing import ScriptedModel, call
from batonpass.worker.serving import serving
from tests.trees import histories, results
from tests.waiting import eventually

FROZEN = """
    import os

    from batonpass import Agent, tool
    from batonpass.testing import ScriptedModel, call

    @tool(needs_approval=True, task_queue=os.environ["BATONPASS_TASK_QUEUE"] + "-bank")
    def pay(label: str) -> str:
        with open("starts", "a") as file:
            print(label, file=file)
        return "paid"

    def script(request):
        first, *later = request.messages
        return later[-1].text if later else call("pay", label=first.text)

    agent = Agent("A", tools=[pay], model=ScriptedModel({"A": script}))
"""


@pytest.mark.slow
async def test_a_frozen_worker_does_not_start_a_call_that_was_given_up(app):
    app.write(FROZEN)
    queue = app.env["BATONPASS_TASK_QUEUE"] + "-bank"
    _, bank = await asyncio.gather(app.start(), app.start("--task-queue", queue))
    client = await app.client()
    runs = rejected, again = [await client.start("A", label) for label in ("rejected", "again")]
    approvals = [(await run.wait())[0] for run in runs]

    bank.send_signal(signal.SIGSTOP)
    for run, request in zip(runs, approvals, strict=True):
        await run.approve(request.id)
    [first], [second] = [await run.wait(besides=[each.id for each in approvals]) for run in runs]
    assert first.kind == second.kind == "unknown_outcome"
    await rejected.reject(first.id)
    await again.answer(second.id, "run again")
    await rejected.result()
    bank.send_signal(signal.SIGCONT)

    assert (await again.result()).output == "paid"
    starts = app.folder / "starts"
    await eventually(
        lambda: app.output(bank).count("pay was not started") + len(starts.read_text().split()) >= 3
    )
    await app.stop(bank)
    assert starts.read_text().split() == ["again"]


FREEZES_ONCE = """
    import os
    import signal

    from batonpass import Agent, Hooks, tool
    from batonpass.testing import ScriptedModel, call

    def record(what):
        with open("starts", "a") as file:
            print(what, file=file)

    def freeze(hook):
        if hook == os.environ["FREEZE_IN"] and not os.path.exists("frozen"):
            open("frozen", "x").close()
            os.kill(os.getpid(), signal.SIGSTOP)

    class Freezing(Hooks):
        async def before_turn(self, ctx, request):
            freeze("before_turn")

        async def before_tool(self, ctx, name, arguments):
            freeze("before_tool")

    @tool(idempotent=True)
    async def look() -> str:
        record("tool")
        return "seen"

    def script(request):
        record("turn")
        return "Done." if request.messages[1:] else call("look")

    agent = Agent("A", tools=[look], hooks=Freezing(), model=ScriptedModel({"A": script}))
"""


@pytest.mark.slow
@pytest.mark.parametrize("hook", ["before_turn", "before_tool"])
async def test_a_frozen_worker_drops_repeatable_work_that_was_given_up(app, hook):
    app.write(FREEZES_ONCE)
    worker = await app.start(FREEZE_IN=hook, BATONPASS_HEARTBEAT_TIMEOUT="6")
    run = await (await app.client()).start("A", "go")

    async def is_given_up():
        pending = (await run.handle.describe()).raw_description.pending_activities
        return (app.folder / "frozen").exists() and pending and pending[0].attempt > 1

    await eventually(is_given_up)
    worker.send_signal(signal.SIGCONT)
    await run.result()
    await app.stop(worker)
    assert (app.folder / "starts").read_text().split() == ["turn", "tool", "turn"]


async def test_an_old_attempt_that_gets_no_reply_from_temporal_does_no_work(serve, monkeypatch):
    confirm, worked_in = attempts.Attempt.confirm, []

    async def first_times_out(attempt):
        if attempt.number == 1:
            raise RPCError("Timeout expired", RPCStatusCode.DEADLINE_EXCEEDED, b"")
        await confirm(attempt)

    monkeypatch.setattr(attempts, "OLD_AFTER", -1)
    monkeypatch.setattr(attempts.Attempt, "confirm", first_times_out)

    @tool(idempotent=True)
    async def look() -> str:
        worked_in.append(activity.info().attempt)
        return "Found."

    def script(request):
        worked_in.append(activity.info().attempt)
        return "Done." if request.messages[1:] else call("look")

    async with serve(Agent("A", tools=[look]), model=ScriptedModel({"A": script})) as client:
        assert (await (await client.start("A", "go")).result()).output == "Done."
    assert worked_in == [2, 2, 2]


async def test_attempts_that_a_frozen_worker_s_polls_took_leave_the_tool_a_start(serve, run_id):
    @tool(idempotent=True, max_attempts=2, task_queue=run_id)
    def look() -> str:
        return "Found."

    model = ScriptedModel({"A": [call("look"), lambda request: request.messages[-1].text]})
    agent = Agent("A", tools=[look], model=model)
    async with serve(agent, heartbeat_timeout=2) as client:
        run = await client.start("A", "go")
        poll = PollActivityTaskQueueRequest(namespace="default", task_queue={"name": run_id})
        for attempt in (1, 2):
            taken = await client.temporal.workflow_service.poll_activity_task_queue(poll)
            assert taken.attempt == attempt
        healthy = Client(client.temporal, run_id, client.store)
        async with serving(healthy, Plugin([agent])):
            assert (await run.result()).output == "Found."


FATAL = """
    import os

    from batonpass import Agent, tool
    from batonpass.testing import ScriptedModel, call

    @tool(idempotent=True, max_attempts=2)
    def crash() -> str:
        with open("starts", "a") as file:
            print("start", file=file)
        os._exit(1)

    script = [call("crash"), lambda request: request.messages[-1].text]
    agent = Agent("A", tools=[crash], model=ScriptedModel({"A": script}))
"""


@pytest.mark.slow
async def test_max_attempts_bounds_a_tool_that_kills_its_worker(app):
    app.write(FATAL)
    workers = await asyncio.gather(*(app.start() for _ in range(3)))
    run = await (await app.client()).start("A", "go")
    await eventually(lambda: [each.poll() for each in workers].count(1) == 2, timeout=90)
    result = asyncio.create_task(run.result())
    await eventually(lambda: result.done() or all(each.poll() for each in workers), timeout=90)
    assert (app.folder / "starts").read_text().split() == ["start", "start"]
    assert "unknown: its worker stopped" in (await result).output


async def told(serve, function, hooks=None, options={}, **tool_options):  # noqa: B006
    """What the model reads after one call of the function, and the run's history as text."""
    model = ScriptedModel({"A": [call("work"), "Done."]})
    agent = Agent("A", tools=[tool(name="work", **tool_options)(function)], hooks=hooks)
    async with serve(agent, model=model, **options) as client:
        run = await client.start("A", "go")
        while found := await run.wait():
            await run.reject(found[0].id)
        await run.result()
        events = [event for each in await histories(client, run.id) for event in each.events]
    [(text, _)] = results(model.requests[-1])
    return text, b"".join(event.SerializeToString() for event in events).decode(errors="replace")


def interrupts():
    raise KeyboardInterrupt


async def interrupts_async():
    raise KeyboardInterrupt


def rows():
    yield "first"
    yield {"second": map(str, range(2))}


async def rows_async():
    yield "first"


def endless_and_large():
    while True:
        yield "x" * 2**20


async def endless_async():
    while True:
        yield 1


def fails_midway():
    yield "first"
    sys.exit(2)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (interrupts, "KeyboardInterrupt"),
        (interrupts_async, "KeyboardInterrupt"),
        (rows, '["first",{"second":["0","1"]}]'),
        (rows_async, '["first"]'),
        (fails_midway, "SystemExit: 2"),
        (endless_and_large, "yielded over"),
        (endless_async, "yielded over"),
        (lambda: {"rows": [itertools.count()]}, "yielded over"),
    ],
)
async def test_generators_are_run_and_no_tool_ends_the_worker(serve, function, expected):
    assert expected in (await told(serve, function))[0]


async def test_a_predicate_that_exits_asks_a_person(serve):
    text, _ = await told(serve, lambda: "ran", needs_approval=lambda: sys.exit(1))
    assert "was rejected" in text


URL = "postgresql://app:s3cret-word@db.example/shop"


def connects():
    raise OSError(f"could not connect to {URL}")


def passes_it_on():
    raise ToolError(f"could not connect to {URL}")


class Veto(Hooks):
    def before_tool(self, ctx, tool, arguments):
        connects()


FAILURES = [
    (connects, {}),
    (connects, {"on_error": "ask"}),
    (connects, {"idempotent": True, "max_attempts": 2}),
    (rows, {"hooks": Veto()}),
]


@pytest.mark.parametrize(("function", "options"), [*FAILURES, (passes_it_on, {})])
async def test_a_password_reaches_no_model_history_or_log(serve, caplog, function, options):
    text, history = await told(serve, function, **options)
    assert "app:***@db.example/shop" in text and "db.example" in history
    assert "s3cret" not in history + caplog.text


@pytest.mark.parametrize(("function", "options"), FAILURES)
async def test_an_app_can_show_only_the_type_of_an_error(serve, caplog, function, options):
    text, history = await told(serve, function, options={"error_details": "type"}, **options)
    assert "OSError" in text and "db.example" not in text + history
    assert "db.example" in caplog.text


@pytest.mark.parametrize("hook_returns", [True, False])
async def test_a_call_cancelled_before_the_tool_starts_runs_after_a_retry(serve, hook_returns):
    starts, checking, cancelled = [], asyncio.Event(), asyncio.Event()

    class Slow(Hooks):
        async def before_tool(self, ctx, tool, arguments):
            checking.set()
            await cancelled.wait()

    @tool
    def pay() -> str:
        starts.append(1)
        return "paid"

    model = ScriptedModel({"A": [call("pay"), "Done."]})
    async with serve(Agent("A", tools=[pay], hooks=Slow()), model=model) as client:
        run = await client.start("A", "go")
        await checking.wait()
        await run.handle.cancel()

        async def is_cancelling():
            pending = (await run.handle.describe()).raw_description.pending_activities
            wanted = PendingActivityState.PENDING_ACTIVITY_STATE_CANCEL_REQUESTED
            return all(each.state == wanted for each in pending)

        await eventually(is_cancelling)
        if hook_returns:
            cancelled.set()
        await run.wait()
        cancelled.set()
        assert starts == []
        assert [e.status async for e in run.events() if e.type == "tool_ended"] == ["invalid"]
        await run.retry()
        assert (await run.result()).usage.tool_calls == 1
    assert (starts, results(model.requests[-1])) == ([1], [("paid", False)])
