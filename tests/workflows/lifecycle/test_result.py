"""What a root returns, and what a retry of it brings back."""

import pytest
import temporalio.client

from batonpass import Agent, RunFailed, tool
from batonpass.testing import ScriptedModel, call
from tests.teams import Gates, statuses_become, tree


@pytest.mark.parametrize(("size", "omitted"), [(500_000, []), (4_500_000, ["artifacts"])])
async def test_a_client_without_the_store_reads_a_short_answer_beside_a_large_artifact(
    serve, temporal_address, size, omitted
):
    @tool
    def dump() -> str:
        return "x" * size

    model = ScriptedModel({"B": [call("dump"), "ok"], "A": [call("B", input="go"), "Short."]})
    async with serve(
        Agent("A", subagents=[Agent("B", tools=[dump]).delegate]), model=model
    ) as client:
        run = await client.start("A", "Go.")
        [artifact] = (await run.result()).artifacts
    plain = await temporalio.client.Client.connect(temporal_address)
    result = await plain.get_workflow_handle(run.id).result()
    assert (result["status"], result["output"], result["omitted"]) == ("done", "Short.", omitted)
    assert len(artifact.content) == size


@pytest.mark.parametrize("how", ["cancel", "terminate"])
async def test_a_retry_revives_the_spawned_agents_that_stopped_with_it_and_no_other(serve, how):
    gates = Gates()
    model = ScriptedModel({"A": gates.line, "B": gates.line})
    async with serve(Agent("A"), Agent("B"), model=model) as client:
        run = await client.start("A", "lead")
        unwanted = await run.spawn("B", "unwanted")
        await run.spawn("B", "wanted")
        await gates.reached("unwanted", "wanted")
        await getattr(unwanted.handle, how)()
        stopped = "cancelled" if how == "cancel" else "failed"
        await statuses_become(run, stopped, "running")
        await run.cancel()
        with pytest.raises(RunFailed):
            await run.result()
        gates.open("wanted", "unwanted")
        await run.retry()
        await statuses_become(run, stopped, "idle")
        gates.open("lead")
        assert tree((await run.result()).tasks) == [("B", stopped), ("B", "done")]
    assert gates.arrived.count("unwanted") == 1
