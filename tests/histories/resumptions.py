"""Stories whose executions begin with much to do at once, or take their keys from another run.

The order of an execution's first commands depends on the order in which its coroutines start.
"""

import asyncio
from datetime import timedelta

from batonpass import Agent, Budget, tool
from batonpass.testing import call
from tests.histories.stories import (
    BILLING,
    DELEGATE,
    LOOK,
    YES,
    Listening,
    hang,
    look_up,
    refund,
    settle,
    stopped,
    story,
)
from tests.waiting import eventually, requests

REFUND = call("refund", amount=1)


@tool(needs_approval=True, approval_expires_in=3_600)
def close_account() -> str:
    return "closed"


async def execution_of(run):
    return (await run.handle.describe()).run_id


async def continue_as_new(run):
    first = await execution_of(run)

    async def has_continued():
        await run.handle.execute_update("noise")
        return await execution_of(run) != first

    await eventually(has_continued)


async def approve_all(run, count):
    for request in await requests(run, count):
        await run.approve(request.id)


BUSY = {
    "Lead": [[DELEGATE, call("close_account"), LOOK], "Done."],
    "Billing": [REFUND, "Refunded."],
}
LEAD = Agent("Lead", tools=[close_account, look_up], subagents=[BILLING])
TIMED = Budget(max_seconds=600, max_turns=20)


@story(LEAD, scripts=BUSY, hooks=Listening(), max_history_events=60)
async def continued_while_busy(client, id):
    """The next execution has a child to start, a clock to keep and a request that can expire."""
    run = await client.start("Lead", "Help.", id=id, budget=TIMED)
    await requests(run, 2)
    await continue_as_new(run)
    await approve_all(run, 2)


class Slow(Listening):
    async def on_request(self, ctx, request):
        await asyncio.sleep(1)


async def slow_answerer(request, ctx):
    await asyncio.sleep(2 if request.tool == "refund" else 0)


@story(
    Agent("Lead", tools=[close_account, refund], subagents=[BILLING], answerer=slow_answerer),
    scripts=BUSY | {"Lead": [[DELEGATE, call("close_account"), REFUND], "Done."]},
    hooks=Slow(),
)
async def retried_while_busy(client, id):
    """The retry has a request to list again, a hook to call and an answerer to ask."""
    run = await client.start("Lead", "Help.", id=id, budget=TIMED)
    await run.wait()
    await run.handle.terminate()
    await run.retry()
    await approve_all(run, 3)


class Down(Listening):
    def on_request(self, ctx, request):
        raise OSError("the chat is down")


@story(LEAD, scripts=BUSY, hooks=Down(), max_history_events=60)
async def continued_owing_hooks(client, id):
    run = await client.start("Lead", "Help.", id=id, budget=TIMED)
    await requests(run, 2)
    await continue_as_new(run)
    await approve_all(run, 2)


@story(
    Agent("Lead", subagents=[BILLING]),
    scripts={"Lead": ["Hello."], "Billing": ["Ready."]},
)
async def signalled_before_its_start(client, id):
    """Signals that come before the first workflow task are handled before the loop starts."""
    input = {"agent": "Lead", "input": "Hi.", "budget": {"max_seconds": 600}}
    handle = await client.temporal.start_workflow(
        "AgentRun", input, id=id, task_queue=id, start_delay=timedelta(seconds=2)
    )
    await handle.signal("spawn", {"agent": "Billing", "input": "Stand by."})
    await handle.signal("noise")


NEARLY_FULL = asyncio.Event()


async def fill_the_history(request):
    await NEARLY_FULL.wait()
    return call("look_up", order="x" * 60_000)


@story(BILLING, scripts={"Billing": [fill_the_history, "Found."]})
async def full_after_its_first_turn(client, id):
    """The run notices that its history is full before it carries out the turn's call."""
    run = await client.start("Billing", "Look.", id=id)
    while (room := 4 * 2**20 - (await run.handle.describe()).raw_info.history_size_bytes) > 80_000:
        await run.handle.execute_update("noise", "x" * min(120_000, room - 60_000))
    NEARLY_FULL.set()


@story(
    Agent("Lead", tools=[look_up], subagents=[BILLING], answerer=lambda request, ctx: True),
    scripts={"Lead": [LOOK, DELEGATE, "Done."], "Billing": [LOOK, REFUND, "Refunded."]},
    max_history_events=29,
)
async def filled_by_a_request(client, id):
    """The root asks its answerer before it notices that its history is full."""
    await client.start("Lead", "Help.", id=id)


HASTY = Agent("Billing", tools=[hang], budget=Budget(max_seconds=1))


@story(
    Agent("Lead", subagents=[HASTY.bidirectional]),
    scripts={
        "Lead": [*[call("handoff_to_Billing", input="Go.", task_id="slow")] * 2, "It is slow."],
        "Billing": [call("hang")],
    },
)
async def resumed_out_of_time(client, id):
    """The child notices that its time is up before it would ask its parent for a turn."""
    await client.start("Lead", "Help.", id=id, budget=Budget(max_turns=4))


@story(
    Agent("Lead", subagents=[BILLING.delegate(conversation=True)]),
    scripts={"Lead": [DELEGATE, DELEGATE, "Done."], "Billing": ["Refunded.", "Already done."]},
)
async def conversation_of_a_child(client, id):
    """The root has no conversation, so the child's key is made from the root's first run id."""
    await client.start("Lead", "Help.", id=id)


@story(BILLING, scripts={"Billing": [LOOK, REFUND, "Refunded."]})
async def forked(client, id):
    """A fork shares no key or request id with its original."""
    original = await client.start("Billing", "Refund.", id="original")
    await settle(original, YES)
    await stopped(original)
    await settle(await original.fork(1, id=id), YES)


@story(BILLING, scripts={"Billing": [LOOK, "Found."]})
async def cron(client, id):
    """The runs of a cron workflow share their first run id, but no key."""
    input = {"agent": "Billing", "input": "Look."}
    await client.temporal.start_workflow(
        "AgentRun", input, id=id, task_queue=id, cron_schedule="@every 2s"
    )
    run, seen = client.get(id), set()

    async def has_run_twice():
        seen.add(await execution_of(run))
        return len(seen) == 3

    await eventually(has_run_twice)
    await run.handle.terminate()
