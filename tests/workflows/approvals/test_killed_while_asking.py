"""A worker is killed with one run at each stage of an approval, at depth three."""

import asyncio
from pathlib import Path

import pytest

from tests.waiting import eventually

APP = """
import asyncio, os
from pathlib import Path

from batonpass import Hooks, Plugin, ToolContext, tool
from batonpass.testing import call
from tests.refunds import chain, chain_script

async def reach(stage, ctx):
    if os.environ.get("DOOMED") and ctx.metadata["stage"] == stage:
        Path(stage).touch()
        await asyncio.Event().wait()

async def predicate(ctx):
    await reach("predicate", ctx)
    return True

async def answerer(request, ctx):
    await reach("answerer", ctx)

class Stages(Hooks):
    async def on_request(self, ctx, request):
        await reach("hook", ctx)
        Path(ctx.metadata["stage"] + ".posted").touch()

    async def before_turn(self, ctx, request):
        if request.messages[-1].role == "tool":
            await reach("next turn", ctx)

@tool(needs_approval=predicate)
async def refund(amount: int, ctx: ToolContext) -> str:
    with open("paid", "a") as ledger:
        print(ctx.metadata["stage"], amount, sep=":", file=ledger)
    await reach("tool", ctx)
    return "refunded"

class Refunds:
    # A source of tools, since that is user code which the check of an edit awaits.
    async def tools(self, ctx):
        if os.environ.get("DOOMED") and Path("edit is due").exists():
            Path("edit").touch()
            await asyncio.Event().wait()
        return [refund._action]

    async def close(self):
        pass

top = chain(Refunds(), Top={"answerer": answerer})
plugin = Plugin(model=chain_script(call("refund", amount=9)), hooks=Stages())
"""

BEFORE_ASKING = ["predicate", "answerer"]
UNANSWERED = ["hook", "waiting"]
ANSWERED = ["tool", "next turn", "edit", "queued"]


@pytest.mark.slow
async def test_nothing_runs_unapproved_or_twice_and_no_request_or_answer_is_lost(app):
    async def has_reached(*stages):
        await eventually(lambda: all((app.folder / stage).exists() for stage in stages))

    async def say_yes(stage):
        answer = {"id": asked[stage].id, "ok": True, "arguments": {"amount": 5}}
        await runs[stage].handle.signal("answer", answer)

    def paid():
        return sorted((app.folder / "paid").read_text().splitlines())

    app.write(APP)
    app.env["PYTHONPATH"] = str(Path(__file__).parents[3])
    worker, client = await app.start(DOOMED="yes"), await app.client()
    runs = {
        stage: await client.start("Top", "go", metadata={"stage": stage})
        for stage in [*BEFORE_ASKING, *UNANSWERED, *ANSWERED]
    }
    asked = {stage: (await runs[stage].wait())[0] for stage in [*UNANSWERED, *ANSWERED]}
    await say_yes("tool")
    await say_yes("next turn")
    await has_reached(*BEFORE_ASKING, "hook", "tool", "next turn")
    (app.folder / "edit is due").touch()
    await say_yes("edit")
    await has_reached("edit")

    await app.kill(worker)
    await say_yes("queued")
    assert paid() == ["next turn:5", "tool:5"]
    await app.start()

    await asyncio.gather(*(runs[stage].result() for stage in ("next turn", "edit", "queued")))
    for stage in UNANSWERED:
        assert await runs[stage].pending() == [asked[stage]]
    asked |= {stage: (await runs[stage].wait())[0] for stage in BEFORE_ASKING}
    await has_reached("hook.posted")
    [doubt] = await runs["tool"].wait()
    assert (doubt.kind, doubt.arguments) == ("unknown_outcome", {"amount": 5})
    assert paid() == sorted(f"{stage}:5" for stage in ANSWERED)

    await runs["tool"].answer(doubt.id, "happened")
    for stage in [*BEFORE_ASKING, *UNANSWERED]:
        await say_yes(stage)
    assert {(await run.result()).output for run in runs.values()} == {"done"}
    assert paid() == sorted(f"{stage}:5" for stage in runs)
