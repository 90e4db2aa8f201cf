"""Continue-as-new does not make a tree wait for its slowest tool."""

import pytest

from batonpass import Agent, tool
from batonpass.testing import ScriptedModel, call
from tests.refunds import refunder, refunds
from tests.teams import Gates
from tests.trees import count, histories, replay
from tests.waiting import eventually


@pytest.mark.parametrize("slow_at", ["A", "B", "C"])
async def test_an_approved_call_runs_while_a_tool_elsewhere_takes_long(serve, slow_at):
    gates, refund = Gates(), refunder()

    @tool
    async def slow() -> str:
        return await gates.through("slow")

    c = Agent("C", tools=[slow])
    b = Agent("B", tools=[slow], subagents=[c.delegate])
    payer = Agent("Payer", tools=[refund])
    a = Agent("A", tools=[slow], subagents=[b.delegate, payer.delegate])
    first = {"A": call("B", input="go"), "B": call("C", input="go"), slow_at: call("slow")}
    scripts = {name: [line, "done"] for name, line in first.items()}
    scripts |= {"A": [[first["A"], call("Payer", input="go")], "done"], "Payer": [refunds(5), "ok"]}

    async with serve(a, model=ScriptedModel(scripts), max_history_events=50) as client:
        run = await client.start("A", "Go.")
        [request] = await run.wait()
        await gates.reached("slow")
        for number in range(20):
            await run.send(f"Note {number}", wake=False)
        await run.approve(request.id)
        await eventually(lambda: refund.paid)
        assert (
            count((await histories(client, run.id))[:1], "workflow_execution_continued_as_new") == 0
        )
        gates.open("slow")
        assert (await run.result()).output == "done"
        found = await histories(client, run.id)
        await replay(client, found)
    assert sum(each.workflow_id == run.id for each in found) > 1
    assert (gates.arrived, refund.paid) == (["slow"], [5])
