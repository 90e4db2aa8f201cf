import asyncio
import gc
import weakref

from temporalio import workflow

from batonpass import Agent, Hooks
from batonpass.testing import ScriptedModel
from batonpass.workflows.kernel.execution import Execution
from tests.waiting import eventually


async def test_collecting_a_stopped_workers_run_asks_nothing_of_a_workflow(serve, monkeypatch):
    """The collector runs anywhere: outside any workflow, or in the middle of another."""
    closing, asked = asyncio.Event(), []

    class Slow(Hooks):
        async def on_close(self, *_):
            closing.set()
            await asyncio.Event().wait()

    async with serve(Agent("A", hooks=Slow()), model=ScriptedModel({"A": ["Done."]})) as client:
        id = (await client.start("A", "Go")).id
        await closing.wait()
        [cached] = [weakref.ref(x) for x in gc.get_objects() if type(x) is Execution and x.id == id]

    def collected():
        gc.collect()
        return cached() is None

    monkeypatch.setattr(workflow.unsafe, "is_replaying", lambda: asked.append("is_replaying"))
    await eventually(collected)
    assert asked == []
