"""Reading and recovering a run after Temporal's Reset."""

import json
import uuid

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from batonpass.testing import call
from tests.cli.conftest import command  # noqa: F401
from tests.client.recovery.world import World, ended


async def reset(client, id, task):
    handle = client.temporal.get_workflow_handle(id)
    events = (await handle.fetch_history()).events
    tasks = [e for e in events if e.HasField("workflow_task_completed_event_attributes")]
    await client.temporal.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace="default",
            workflow_execution=WorkflowExecution(workflow_id=id),
            reason="a slip",
            workflow_task_finish_event_id=tasks[task].event_id,
            request_id=uuid.uuid4().hex,
        )
    )


@pytest.mark.parametrize("task", [0, -1], ids=["first task", "last task"])
@pytest.mark.parametrize("suffix", ["", "/1-Leaf"], ids=["root", "child"])
@pytest.mark.slow
async def test_show_events_export_and_retry_cope(serve, command, tmp_path, suffix, task):  # noqa: F811
    leaf = [call("do", what="look"), call("pay", what="pay"), "Paid."]
    world = World({"Top": [call("Leaf", input="go"), "Done."], "Leaf": leaf})
    async with serve(world.agent("Top", world.agent("Leaf")), model=world) as client:
        run = await client.start("Top", "go")
        [old] = await run.wait()
        await reset(client, run.id + suffix, task)
        [new] = await run.wait(30, besides=[old.id])

        shown = (await command("show", run.id)).stdout
        assert ("is terminated: a slip" if suffix else "is reset to this point: a slip") in shown
        assert [new.id in line for line in shown.splitlines() if "OPEN" in line] == [True], shown
        assert "running" not in shown, shown
        await run.export(tmp_path / "run.json")
        replayed = json.loads((await command("replay", tmp_path / "run.json", "--json")).stdout)
        reasons = {each["type"] for each in replayed["events"] if each.get("reason") == "a slip"}
        assert reasons == ({"ended", "reset"} if suffix else {"reset"})

        await run.cancel()
        await ended(run, "cancelled")
        await run.retry()
        assert [each.id for each in await run.wait()] == [new.id]
        await run.approve(new.id)
        assert (await run.result()).output == "Done."
    events = [event async for event in run.events()]
    assert (events[-1].status, world.effects.count("pay")) == ("done", 1)
