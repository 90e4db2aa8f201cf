"""A result that left out its bulky parts."""


from batonpass import Agent, Budget, Client, tool
from batonpass.testing import ScriptedModel, call


@tool
def read() -> str:
    return "x" * 300_000


async def test_its_artifacts_are_filled_in_and_its_output_needs_no_store(
    serve, temporal_address, tmp_path, caplog
):
    async with serve(
        Agent("A", tools=[read]), model=ScriptedModel({"A": [call("read"), "Done."]})
    ) as client:
        run = await client.start("A", "go")
        await run.handle.result()
    result = await run.result()
    assert (result.omitted, [len(each.value) for each in result.artifacts]) == ([], [300_000])

    other = await Client.connect(temporal_address, store=f"sqlite:///{tmp_path / 'other.db'}")
    result = await other.get(run.id).result()
    assert (result.output, result.omitted) == ("Done.", ["artifacts"])
    assert "lacks its artifacts" in caplog.text
    await other.store.close()


async def test_its_ended_event_has_the_tasks_that_never_started(serve):
    calls = [call("B", input="one"), call("B", input="two")]
    model = ScriptedModel({"A": [calls, "Done."], "B": ["x" * 300_000]})
    async with serve(Agent("A", subagents=[Agent("B").delegate]), model=model) as client:
        run = await client.start("A", "go", budget=Budget(max_children=1))
        assert b'"omitted":["' in (await run.handle.result()).payload.data
    assert len((await run.result()).tasks) == 2
    ended = [event async for event in run.events()][-1]
    assert [task.number for task in ended.tasks] == [2]
