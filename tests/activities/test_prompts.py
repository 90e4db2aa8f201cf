from datetime import timedelta

from rich.console import Console

from batonpass import Agent, ToolContext, tool
from batonpass.cli.render.drawing import draw
from batonpass.testing import ScriptedModel, call
from batonpass.tree import Tree


@tool(needs_approval=True)
def refund(amount: int) -> str:
    return "paid"


async def test_a_deploy_during_a_run_shows_and_each_prompt_can_be_read(serve):
    model = ScriptedModel({"A": [call("refund", amount=1), call("refund", amount=2), "Done"]})
    async with serve(Agent("A", instructions="Old", tools=[refund]), model=model) as client:
        run = await client.start("A", "Go")
        [request] = await run.wait()
    today = Agent("A", instructions="New", tools=[refund])
    async with serve(today, model=model, keep_prompts=True) as client:
        await run.approve(request.id, always=True)
        await run.result()
        events = [event async for event in run.events()]
        first, second, third = (each for each in events if each.type == "turn_ended")
        assert first.prompt != second.prompt == third.prompt
        assert await client.read_prompt(first) is None
        prompt = await client.read_prompt(third)
        assert (prompt.instructions, prompt.tools[0]["name"]) == ("New", "refund")
        assert prompt.digest == third.prompt
        stored = await client.store.blobs.prune(set(), timedelta(days=1), dry_run=True)
        assert stored.kept_count == 1
    rows = [row.plain for row in draw(Tree(events), Console())]
    [said] = (row for row in rows if "have changed" in row)
    assert f"{first.prompt} → {second.prompt}" in said
    assert "turn 2" in rows[rows.index(said) + 1]


async def test_a_runs_first_artifact_is_no_change_of_prompt(serve):
    @tool
    def save(ctx: ToolContext) -> None:
        ctx.artifacts.write("note", "text")

    model = ScriptedModel({"Lead": [call("save"), "Done."]})
    lead = Agent("Lead", tools=[save], subagents=[Agent("Other").bidirectional])
    async with serve(lead, model=model) as client:
        run = await client.start("Lead", "Go.")
        first, second = [each.prompt async for each in run.events() if each.type == "turn_ended"]
    assert model.requests[0].tools != model.requests[1].tools and first == second
