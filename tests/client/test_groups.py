from batonpass import Agent, group
from batonpass.testing import ScriptedModel, call
from tests.waiting import eventually


async def test_runs_started_in_one_block_share_a_group_with_their_children(serve):
    model = ScriptedModel({"Lead": [call("Worker", input="Go"), "Done."], "Worker": ["Done."]})
    async with serve(Agent("Lead", subagents=[Agent("Worker").delegate]), model=model) as client:
        with group() as id:
            first = await client.start("Lead", "Go")
            with group():
                inner = await client.start("Worker", "Go")
            second = await client.start("Worker", "Go")
        outside = await client.start("Worker", "Go")
        for run in (first, inner, second, outside):
            await run.result()

        async def members():
            found = {run.id for run in await client.list(group=id, children=True)}
            return found if len(found) >= 3 else None

        assert await eventually(members) == {first.id, f"{first.id}/1-Worker", second.id}
