"""Stories with background tasks, outside jobs, slow tools, resets and markers that 0.1.0 lacked."""

import asyncio

from batonpass import Agent, ToolContext, sleep, tool
from batonpass.testing import call
from tests.histories.stories import BILLING, reaches, story
from tests.resets import reset, reset_points
from tests.trees import continue_as_new, histories
from tests.waiting import eventually

MAY_FINISH = asyncio.Event()


@tool
def check(name: str, seconds: float, ctx: ToolContext):
    return ctx.defer(name, expires_in=seconds)


@tool
async def slow() -> None:
    await MAY_FINISH.wait()


@story(
    Agent("Chat", subagents=[Agent("Checks", tools=[check, sleep]).delegate(background=True)]),
    scripts={
        "Chat": [
            call("Checks", input="Go."),
            "Wait.",
            call("check_task", task_id="task-1"),
            "Soon.",
            "Done.",
        ],
        "Checks": [
            call("sleep", seconds=1),
            call("check", name="late", seconds=1),
            call("check", name="job", seconds=600),
            "Checked.",
        ],
    },
)
async def background_job(client, id):
    run = await client.start("Chat", "Check me.", id=id, conversation_id=id)
    async for event in run.events():
        if event.type == "tool_deferred" and event.job == "job":
            break
    await client.say("Chat", "Well?", conversation_id=id)
    await reaches(run, "running", 4)
    await run.deliver("job", {"passed": True})


@story(
    Agent("Lead", subagents=[Agent("Slow", tools=[slow]).delegate(background=True)]),
    scripts={"Lead": [call("Slow", input="Go."), *["Soon."] * 20], "Slow": [call("slow"), "Done."]},
    max_history_events=60,
)
async def slow_tool(client, id):
    """The root is due to continue as new, and puts that off until its child's tool has finished."""
    run = await client.start("Lead", "Go.", id=id)
    async for event in run.events():
        if event.type == "tool_started":
            break
    for turn in range(2, 9):
        await reaches(run, "running", turn)
        await run.send("Well?")

    async def child_said_busy():
        return any(
            b'"busy":true' in e.SerializeToString()
            for h in await histories(client, id)
            for e in h.events
        )

    await eventually(child_said_busy)
    MAY_FINISH.set()


@story(
    Agent("Lead", subagents=[BILLING.delegate]),
    scripts={
        "Lead": [call("Billing", input="Go."), "Done."],
        "Billing": [call("refund", amount=1), "Refunded."],
    },
)
async def was_reset(client, id):
    run = await client.start("Lead", "Go.", id=id)
    [old] = await run.wait()
    await reset(client, (await reset_points(client, id))[-1])
    [new] = await run.wait(besides=[old.id])
    await run.approve(new.id)


@story(
    BILLING,
    scripts={"Billing": [call("refund", amount=1), "Not refunded."]},
    max_history_events=60,
)
async def merged_tasks(client, id):
    """The new worker merges the answer's workflow task with the one before, and marks that."""
    run = await client.start("Billing", "Go.", id=id)
    [request] = await run.wait()
    await continue_as_new(run)

    async def answer(client, id):
        await run.handle.execute_update("answer", {"id": request.id, "ok": False})

    return answer
