"""A binding that gains `needs_approval` in a deploy holds the tasks that are still queued."""

import pytest

from batonpass import Agent, Budget
from batonpass.testing import ScriptedModel, call
from tests.refunds import refunder, refunds
from tests.teams import heard, tree
from tests.trees import histories, replay

CALLS = [call("Bank", input="first"), call("Bank", input="second")]
PLAN = call(
    "plan",
    tasks=[
        {"id": "a", "agent": "Bank", "prompt": "first"},
        {"id": "b", "agent": "Bank", "prompt": "second", "depends_on": ["a"]},
    ],
)


def lead(**guard):
    bank = Agent("Bank", tools=[refunder()]).delegate(**guard)
    return Agent("A", subagents=[bank], team=[bank], planner=True, budget=Budget(max_concurrent=1))


@pytest.mark.parametrize(
    ("turn", "verdict", "edit", "started"),
    [
        (CALLS, "approve", None, ["second"]),
        (CALLS, "approve", {"input": "less"}, ["less"]),
        (CALLS, "reject", None, []),
        (PLAN, "approve", None, ["second"]),
        (PLAN, "reject", None, []),
    ],
)
async def test_a_queued_task_waits_for_a_yes(serve, turn, verdict, edit, started):
    def bank(request):
        return refunds(1) if [m.text for m in request.messages] == ["first"] else "done"

    def later_tasks():
        inputs = (heard(each)[0].split()[0] for each in model.requests if each.agent == "Bank")
        return [each for each in inputs if each != "first"]

    model = ScriptedModel({"A": [turn, "done"], "Bank": bank})
    async with serve(lead(), model=model) as client:
        id = (await client.start("A", "Go.")).id
        [refund] = await client.get(id).wait()
    async with serve(lead(needs_approval=True), model=model) as client:
        run = client.get(id)
        await run.approve(refund.id)
        [request] = await run.wait(besides=[refund.id])
        assert "second" in str(request.arguments) and "first" not in str(request.arguments)
        assert later_tasks() == []
        await getattr(run, verdict)(request.id, **({"arguments": edit} if edit else {}))
        result = await run.result()
        await replay(client, await histories(client, id))
    assert later_tasks() == started
    assert tree(result.tasks) == [("Bank", "done"), ("Bank", "done" if started else "skipped")]
