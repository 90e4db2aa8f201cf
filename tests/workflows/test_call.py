import pytest
from temporalio.client import Client as Temporal
from temporalio.client import WorkflowFailureError
from temporalio.worker import Worker

from batonpass import Agent, Client, Plugin, RunNotFound, ToolContext, tool
from batonpass.testing import ScriptedModel, call
from tests.files.samples import last_shown
from tests.users_workflow import Order, Scan
from tests.waiting import eventually


@tool(needs_approval=True)
def refund(ctx: ToolContext) -> str:
    return f"{ctx.metadata['tenant']} at {ctx.root_id}"


async def test_a_sandboxed_workflow_calls_an_agent_on_its_own_worker(
    temporal_address, tmp_path, run_id
):
    model = ScriptedModel({"Billing": [call("refund"), lambda request: request.messages[-1].text]})
    store = f"sqlite:///{tmp_path / 'store.db'}"
    plugin = Plugin([Agent("Billing", tools=[refund])], model=model, store=store)
    temporal = await Temporal.connect(temporal_address, plugins=[plugin])
    run = (await Client.connect(temporal_address, store=store)).get(f"{run_id}-agent")

    async def start(id, /, **fields):
        return await temporal.start_workflow(Order.run, fields, id=id, task_queue=run_id)

    async def open_requests():
        try:
            return await run.wait()
        except RunNotFound:
            return None

    async with Worker(temporal, task_queue=run_id, workflows=[Order]):
        order = await start(run_id, id=run.id, metadata={"tenant": "t"}, artifacts={"order": [1]})
        [request] = await eventually(open_requests)
        await run.approve(request.id)
        assert await order.result() == [f"t at {run.id}", [1], 2]

        misspelt = await start(f"{run_id}-2", budgit={})
        with pytest.raises(WorkflowFailureError) as failure:
            await misspelt.result()
        assert "The run cannot start: budgit" in failure.value.cause.message


async def test_a_sandboxed_workflow_passes_a_small_file(temporal_address, tmp_path, run_id):
    model = ScriptedModel({"Billing": ["Seen."]})
    plugin = Plugin([Agent("Billing")], model=model, store=f"sqlite:///{tmp_path / 'store.db'}")
    temporal = await Temporal.connect(temporal_address, plugins=[plugin])

    async def scan(copies):
        id = f"{run_id}-{copies}"
        return await temporal.execute_workflow(Scan.run, copies, id=id, task_queue=run_id)

    async with Worker(temporal, task_queue=run_id, workflows=[Scan]):
        assert await scan(1) == ["Seen.", "application/pdf", "%PDF-"]
        assert last_shown(model, "Billing") == [b"%PDF-"]
        with pytest.raises(WorkflowFailureError) as failure:
            await scan(300_000)
        assert "at most 1 MiB" in failure.value.cause.message
