"""Stories that cross the sizes and counts at which the workflow issues other commands."""

from batonpass import Agent, Hooks, tool
from batonpass.testing import call
from tests.histories.stories import (
    BILLING,
    DELEGATE,
    LOOK,
    TRIAGE,
    YES,
    fax,
    look_up,
    refund,
    settle,
    story,
)
from tests.waiting import eventually, requests

REFUND = call("refund", amount=1)


@tool(idempotent=True)
def file(text: str) -> None:
    pass


@tool(needs_approval=True)
def publish(text: str) -> None:
    pass


class Verbose(Hooks):
    def on_request(self, ctx, request):
        return "x" * 2**20 * request.arguments["amount"]


@story(BILLING, scripts={"Billing": [REFUND, "Refunded."]})
async def large_history(client, id):
    """Signals that the run ignores fill its history, until it continues as new."""
    run = await client.start("Billing", "Refund.", id=id)
    await run.wait()
    for size in [120_000] * 32 + [30_000] * 12:
        await run.handle.execute_update("noise", "x" * size)
    await settle(run, YES)


@story(
    BILLING,
    scripts={"Billing": [*(call("refund", amount=n) for n in (16, 15, 1, 0)), "Refunded."]},
    hooks=Verbose(),
)
async def much_received(client, id):
    """A hook's results go to the store, and fill no history, but the run continues as new."""
    run = await client.start("Billing", "Refund.", id=id)
    first = (await run.handle.describe()).run_id
    await settle(run, YES, YES, YES)

    async def has_continued():
        return (await run.handle.describe()).run_id != first

    await eventually(has_continued)
    await settle(run, YES)


@story(
    Agent("Clerk", tools=[file]),
    scripts={
        "Clerk": [
            [call("file", text="x" * size) for size in [132_000, *[130_000] * 16, *[1] * 6]],
            "Filed.",
        ]
    },
)
async def paced(client, id):
    """One turn's calls do not fit one workflow task. The first is large enough for the store."""
    await client.start("Clerk", "File these.", id=id)


@story(BILLING, scripts={"Billing": [[LOOK] * 102, "Found."]})
async def many_tools(client, id):
    await client.start("Billing", "Look.", id=id)


@story(
    Agent("Lead", subagents=[BILLING.bidirectional]),
    scripts={
        "Lead": [*[call("handoff_to_Billing", input="Read.", task_id="books")] * 3, "Done."],
        "Billing": [
            [call("read", size=48_000)] * 2,
            call("return_to_delegator", input="More?", is_task_complete=False),
            call("read", size=2_000),
            call("return_to_delegator", input="More?", is_task_complete=False),
            [call("read", size=49_500)] * 2,
            call("return_to_delegator", input="Read.", is_task_complete=True),
        ],
    },
)
async def long_transcript(client, id):
    """Just under and just over the sizes for a turn's new messages and for storing them all."""
    await client.start("Lead", "Help.", id=id)


@story(
    Agent("Clerk", tools=[publish]),
    scripts={"Clerk": [[call("publish", text="x" * 2_000)] * 10, "Published."]},
)
async def requests_too_large_to_repeat(client, id):
    """At first, the open requests are too large for the memo to repeat them."""
    run = await client.start("Clerk", "Publish.", id=id)
    for request in await requests(run, 10):
        await run.reject(request.id)


@story(
    Agent("Clerk", tools=[fax], answerer=lambda request, ctx: True),
    scripts={"Clerk": [call("fax"), "It failed."]},
)
async def eager_answerer(client, id):
    """An answerer says yes to each failure, until a person is asked instead."""
    await settle(await client.start("Clerk", "Fax.", id=id), ("reject", {}))


class Broken(Hooks):
    def on_request(self, ctx, request):
        raise OSError("the chat is down")


@story(BILLING, scripts={"Billing": [REFUND, "Refunded."]}, hooks=Broken())
async def failing_hook(client, id):
    run = await client.start("Billing", "Refund.", id=id)

    async def has_paused_twice():
        events = (await run.handle.fetch_history()).events
        return sum(event.HasField("timer_started_event_attributes") for event in events) == 2

    await eventually(has_paused_twice, timeout=90)
    await settle(run, YES)


@story(TRIAGE, scripts={"Triage": [DELEGATE, "It could not start."]})
async def id_taken(client, id):
    await client.temporal.start_workflow("Other", id=f"{id}/1-Billing", task_queue="nobody")
    await client.start("Triage", "Help.", id=id)


@story(Agent("Clerk", tools=[look_up]), scripts={"Clerk": lambda request: call("no_such_tool")})
async def default_turns(client, id):
    await client.start("Clerk", "Look.", id=id)


NESTED = Agent("Nested")
NESTED.subagents.append(NESTED.delegate)


@story(NESTED, scripts={"Nested": [call("Nested", input="Go deeper."), "Done."]})
async def default_depth(client, id):
    await client.start("Nested", "Go.", id=id)


@story(TRIAGE, scripts={"Triage": [[DELEGATE] * 9, "Done."], "Billing": ["Refunded."]})
async def default_concurrency(client, id):
    await client.start("Triage", "Help.", id=id)


@story(Agent("Clerk", tools=[refund]), scripts={"Clerk": [REFUND, "Refunded."]})
async def full_inbox(client, id):
    run = await client.start("Clerk", "Refund.", id=id)
    await run.wait()
    for number in range(100):
        await run.handle.signal("send", {"text": "Hurry.", "id": str(number)})
    for number in (0, 100):  # The first is a repeat, and the second is one too many.
        await run.handle.execute_update("send", {"text": "Hurry.", "id": str(number)})
    await settle(run, YES)


INNER = Agent("Büro 100% / " + "%" * 150, tools=[refund])
OUTER = Agent("Outer", subagents=[INNER.delegate(tool_name="inner", conversation=True)])


@story(
    Agent("Lead", subagents=[OUTER.delegate(conversation=True)]),
    scripts={
        "Lead": [call("Outer", input="Refund."), "Done."],
        "Outer": [call("inner", input="Refund."), "Done."],
        INNER.name: [REFUND, "Refunded."],
    },
)
async def long_names(client, id):
    """The child's id just fits. The grandchild's id and conversation key are shortened."""
    id = "é" * 100 + "x" * (55 - len("/1-Outer"))
    run = await client.start("Lead", "Help.", id=id, conversation_id="a%" + "/" * 190)
    await settle(run, YES)
    return run
