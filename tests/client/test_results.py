"""A result that left out its bulky parts."""

import json

from batonpass import Agent, Client, tool
from batonpass.testing import ScriptedModel, call

LARGE = 2_000_000


@tool
def read() -> str:
    return "x" * LARGE


async def test_its_artifacts_are_filled_in_and_its_output_needs_no_store(
    serve, temporal_address, tmp_path, caplog
):
    async with serve(
        Agent("A", tools=[read]), model=ScriptedModel({"A": [call("read"), "Done."]})
    ) as client:
        run = await client.start("A", "go")
        await run.handle.result()
    result = await run.result()
    assert (result.omitted, [len(each.value) for each in result.artifacts]) == ([], [LARGE])

    other = await Client.connect(temporal_address, store=f"sqlite:///{tmp_path / 'other.db'}")
    result = await other.get(run.id).result()
    assert (result.output, result.omitted) == ("Done.", ["artifacts"])
    assert "lacks its artifacts" in caplog.text
    await other.store.close()


async def test_its_ended_event_has_the_tasks_that_never_started(serve):
    tasks = [
        {"id": "long", "agent": "B", "prompt": "long"},
        {"id": "fails", "agent": "C", "prompt": "fails"},
        {"id": "skipped", "agent": "B", "prompt": "skipped", "depends_on": ["fails"]},
    ]
    model = ScriptedModel({"A": [call("plan", tasks=tasks), "Done."], "B": ["x" * LARGE]})
    async with serve(
        Agent("A", planner=True, team=[Agent("B"), Agent("C")]), model=model
    ) as client:
        run = await client.start("A", "go")
        assert "tasks" in json.loads((await run.handle.result()).payload.data)["omitted"]
    assert len((await run.result()).tasks) == 3
    ended = [event async for event in run.events()][-1]
    assert [task.id for task in ended.tasks] == ["skipped"]
