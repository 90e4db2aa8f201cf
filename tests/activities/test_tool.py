"""What becomes of a tool's errors, its time-outs and the death of its worker."""

import asyncio

import pytest

from batonpass import Agent, RunFailed, ToolContext, ToolError, tool
from batonpass.testing import ScriptedModel, call
from tests.trees import results
from tests.waiting import eventually, requests


def flaky(failures, error=None, **options):
    keys = []

    @tool(**options)
    def pay(ctx: ToolContext) -> str:
        keys.append(ctx.idempotency_key)
        if len(keys) <= failures:
            raise error or ConnectionError("bank is down")
        return "paid"

    return Agent("A", tools=[pay]), ScriptedModel({"A": [call("pay"), "Done."]}), keys


async def test_an_idempotent_tool_is_retried_under_one_key_that_survives_a_retry(serve):
    agent, model, keys = flaky(3, idempotent=True, max_attempts=2, on_error="fail")
    async with serve(agent, model=model) as client:
        run = await client.start("A", "go")
        with pytest.raises(RunFailed, match="A failed in tool pay: ConnectionError: bank is down"):
            await run.result()
        assert len(keys) == 2
        await run.retry()
        assert (await run.result()).usage.tool_calls == 1
        await (await client.start("A", "go")).result()
    assert keys[:4] == [keys[0]] * 4 and keys[4] != keys[0]


@pytest.mark.parametrize(
    ("options", "error", "told"),
    [
        ({}, None, "ConnectionError: bank is down"),
        ({}, SystemExit(3), "RuntimeError: SystemExit: 3"),
        ({"idempotent": True, "on_error": "fail"}, ToolError("No such order."), "No such order."),
    ],
)
async def test_an_error_goes_to_the_model_and_the_tool_is_not_run_again(
    serve, options, error, told
):
    agent, model, keys = flaky(1, error, **options)
    async with serve(agent, model=model) as client:
        await (await client.start("A", "go")).result()
    assert (results(model.requests[-1]), len(keys)) == ([(told, True)], 1)


async def test_a_person_can_be_asked_about_an_error(serve):
    agent, model, keys = flaky(2, on_error="ask")
    async with serve(agent, model=model) as client:
        run = await client.start("A", "go")
        [first] = await run.wait()
        await run.approve(first.id)
        [second] = await run.wait()
        await run.reject(second.id, "Leave it")
        await run.result()
    assert (first.kind, len(keys)) == ("error", 2)
    [(text, is_error)] = results(model.requests[-1])
    assert is_error and "bank is down" in text and "Leave it" in text


async def test_after_a_time_out_the_outcome_is_unknown(serve):
    starts = []

    async def hang(label: str) -> str:
        starts.append(label)
        if starts.count(label) == 1:
            await asyncio.Event().wait()
        return "paid"

    tools = [
        tool(name="plain", timeout=0.05)(hang),
        tool(name="guarded", timeout=0.05, needs_approval=lambda: False)(hang),
    ]
    calls = [
        call("plain", label="told"),
        *(call("guarded", label=x) for x in ("again", "happened")),
    ]
    model = ScriptedModel({"A": [calls, "Done."]})
    async with serve(Agent("A", tools=tools), model=model) as client:
        run = await client.start("A", "go")
        for request in await requests(run, 2):
            assert request.kind == "unknown_outcome"
            again = request.arguments["label"] == "again"
            await run.answer(request.id, "run again" if again else "happened")
        await run.result()
    assert sorted(starts) == ["again", "again", "happened", "told"]
    told, again, happened = results(model.requests[-1])
    assert told[1] and "unknown: it did not finish within 0.05 seconds" in told[0]
    assert again == ("paid", False)
    assert not happened[1] and "took effect" in happened[0]


APP = """
    import asyncio
    from pathlib import Path

    from temporalio import activity

    from batonpass import Agent, ToolContext, tool
    from batonpass.testing import ScriptedModel, call

    async def work(label: str, ctx: ToolContext) -> str:
        log = Path(label)
        first = not log.exists()
        with log.open("a") as file:
            print(ctx.idempotency_key, file=file)
        if first:
            ends = activity.wait_for_worker_shutdown if label == "drains" else asyncio.Event().wait
            await ends()
        return label

    def script(request):
        told = [m.text for m in request.messages if m.role == "tool"]
        names = request.messages[0].text.split()
        return "\\n".join(told) or [call(name, label=name) for name in names]

    tools = [
        tool(name="once")(work),
        tool(name="drains")(work),
        tool(name="guarded", needs_approval=lambda: False)(work),
        tool(name="repeatable", idempotent=True)(work),
    ]
    agent = Agent("A", tools=tools, model=ScriptedModel({"A": script}))
"""


async def interrupted(app, names, end):
    app.write(APP)
    worker = await app.start("--grace", "2")
    run = await (await app.client()).start("A", " ".join(names))
    logs = [app.folder / name for name in names]
    await eventually(lambda: all(log.exists() and log.read_text() for log in logs))
    await end(worker)
    await app.start()
    return run, lambda name: (app.folder / name).read_text().split()


async def test_when_a_worker_is_killed_only_idempotent_tools_run_again(app):
    run, starts = await interrupted(app, ["once", "guarded", "repeatable"], app.kill)
    [request] = await run.wait()
    assert (request.kind, request.tool) == ("unknown_outcome", "guarded")
    await run.answer(request.id, "happened")
    once, guarded, repeatable = (await run.result()).output.split("\n")
    assert "unknown" in once and "took effect" in guarded and repeatable == "repeatable"
    assert len(starts("once")) == len(starts("guarded")) == 1
    assert starts("repeatable") == [starts("repeatable")[0]] * 2


@pytest.mark.slow
async def test_sigterm_gives_calls_in_flight_a_grace_period(app):
    run, starts = await interrupted(app, ["drains", "once", "repeatable"], app.stop)
    assert (await run.result()).output.split("\n") == [
        "drains",
        "The outcome of this call is unknown: its worker shut down during the call.",
        "repeatable",
    ]
    assert [len(starts(name)) for name in ("drains", "once", "repeatable")] == [1, 1, 2]
