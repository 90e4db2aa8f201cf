"""With an hour's heartbeat timeout, no heartbeat is what ends these calls."""

import asyncio

import pytest

from batonpass import Agent, Plugin, RunFailed, tool
from batonpass.testing import ScriptedModel, call
from batonpass.worker.serving import serving
from tests.held import Held, turn_of
from tests.waiting import eventually

HOUR = 3600


async def has_been_cancelled(run):
    with pytest.raises(RunFailed, match="cancelled"):
        await asyncio.wait_for(run.result(), 60)


async def test_a_cancel_and_an_interrupt_stop_the_model_call(serve):
    held = Held()
    async with serve(Agent("A"), model=held.model, heartbeat_timeout=HOUR) as client:
        cancelled, interrupted = await client.start("A", "one"), await client.spawn("A", "two")
        await eventually(lambda: len(held.inputs) == 2)
        assert not (await turn_of(cancelled)).HasField("last_heartbeat_time")
        await cancelled.cancel()
        await has_been_cancelled(cancelled)
        assert held.cancelled == ["one"]
        await interrupted.interrupt()
        await eventually(lambda: held.cancelled == ["one", "two"])


async def test_a_tool_in_the_same_process_hears_at_once(serve):
    started = asyncio.Event()

    @tool
    async def dig() -> str:
        started.set()
        await asyncio.Event().wait()

    model = ScriptedModel({"A": [call("dig")]})
    async with serve(Agent("A", tools=[dig]), model=model, heartbeat_timeout=HOUR) as client:
        run = await client.start("A", "Go")
        await started.wait()
        await run.cancel()
        await has_been_cancelled(run)


async def test_a_run_does_not_wait_for_a_turn_whose_process_does_not_answer(app):
    app.write("""
        import asyncio, pathlib
        from batonpass import Agent, Plugin
        from batonpass.testing import ScriptedModel

        async def think(request):
            pathlib.Path("thinking").touch()
            await asyncio.Event().wait()

        plugin = Plugin([Agent("A", model=ScriptedModel({"A": think}))], heartbeat_timeout=3600)
    """)
    client, worker = await app.client(), await app.start()
    run = await client.start("A", "Go")
    await eventually((app.folder / "thinking").exists)
    await app.kill(worker)
    held = Held()
    plugin = Plugin([Agent("A", model=held.model)], store=app.env["BATONPASS_STORE"])
    async with serving(client, plugin):
        await run.cancel()
        await has_been_cancelled(run)
        held.release()
        assert (await (await run.retry()).result()).output == "Done."
