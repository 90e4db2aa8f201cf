"""Runs that between them take every kind of step.

A story is given its own name as the id for its run. If it uses another id, it returns that run.
To go on after a deploy, it returns its second part, which is then told on a new worker.
"""

import asyncio
from contextlib import suppress

from batonpass import (
    Agent,
    Budget,
    Hooks,
    ModelError,
    RunFailed,
    ToolContext,
    ask_person,
    tool,
    write_artifact,
)
from batonpass.testing import ScriptedModel, call
from batonpass.types.requests import HAPPENED
from tests.waiting import eventually

STORIES = {}


def story(*agents, scripts, **options):
    """`options` are the `Plugin`'s."""

    def register(tell):
        model = ScriptedModel(scripts)
        STORIES[tell.__name__] = tell, {"agents": agents, "model_override": model, **options}

    return register


@tool(idempotent=True)
def look_up(order: str) -> str:
    return f"{order} was charged twice"


@tool(needs_approval=True)
def refund(amount: int) -> str:
    return f"refunded {amount}"


@tool(needs_approval=True, approval_expires_in=0.2)
def discount() -> str:
    return "discounted"


@tool(needs_approval=True, timeout=0.1)
async def wire() -> None:
    await asyncio.Event().wait()


@tool(on_error="ask")
def fax() -> None:
    raise OSError("no paper")


@tool
def count(ctx: ToolContext) -> int:
    return ctx.ask("How many?", int)


@tool
async def hang() -> None:
    await asyncio.Event().wait()


@tool
def read(size: int) -> str:
    return "x" * size


class Listening(Hooks):
    def on_request(self, ctx, request):
        return "posted"

    def on_close(self, ctx, reason):
        pass


def down_once(line):
    errors = [ModelError("the provider is down")]
    return lambda request: errors.pop() if errors else line


async def settle(run, *verdicts):
    """Each verdict is a method of `Run` and its options, for the next request."""
    seen = []
    for method, options in verdicts:
        [request] = await run.wait(besides=seen)
        seen.append(request.id)
        await getattr(run, method)(request.id, **options)


async def asks(run, kind):
    return any(request.kind == kind for request in await run.pending())


async def stopped(run):
    with suppress(RunFailed):
        await run.result()


async def reaches(run, state, turn):
    async def check():
        status = await run.status()
        return (status.state, status.turn) == (state, turn)

    await eventually(check)


YES = "approve", {}
BILLING = Agent("Billing", tools=[look_up, refund, write_artifact, read, hang])
TRIAGE = Agent("Triage", subagents=[BILLING])
LOOK = call("look_up", order="A-1")
DELEGATE = call("Billing", input="Refund A-1.")


@story(
    Agent("Clerk", tools=[look_up, refund, wire, fax, count, ask_person]),
    scripts={
        "Clerk": [
            [LOOK, LOOK, call("no_such_tool")],
            *(call("refund", amount=amount) for amount in (1, 2, 3, 4)),
            call("ask_person", question="Which card?"),
            call("count"),
            call("wire"),
            call("fax"),
            "Done.",
        ]
    },
)
async def requests(client, id):
    run = await client.start("Clerk", "Help.", id=id)
    await run.wait()
    await run.handle.signal("answer", "not an answer")
    await settle(
        run,
        ("reject", {"reason": "Too little."}),
        ("approve", {"arguments": {"amount": 20}}),
        ("approve", {"always": True}),
        ("answer", {"data": "Visa"}),
        ("answer", {"data": 2}),
        YES,
        ("answer", {"data": HAPPENED}),
    )
    await eventually(lambda: asks(run, "error"))
    await run.send("Never mind the fax.", withdraw=True)


@story(
    Agent(
        "Clerk",
        tools=[ask_person, refund, discount],
        answerer=lambda request, ctx: request.tool == "refund" or None,
    ),
    scripts={
        "Clerk": [
            call("ask_person", question="Who?"),
            call("refund", amount=1),
            call("discount"),
            "Done.",
        ]
    },
    hooks=Listening(),
)
async def hooks_and_expiry(client, id):
    await settle(await client.start("Clerk", "Help.", id=id), ("answer", {"data": "Ada"}))


@story(
    Agent("Desk", subagents=[Agent("Lead", subagents=[BILLING.bidirectional]).handoff]),
    scripts={
        "Desk": [call("handoff_to_Lead")],
        "Lead": [
            call("handoff_to_Billing", input="Write it up.", task_id="report"),
            call("handoff_to_Billing", input="A-1.", task_id="report"),
            "Done.",
        ],
        "Billing": [
            call("return_to_delegator", input="Which order?", is_task_complete=False),
            call("write_artifact", name="report", content="Charged twice."),
            call("return_to_delegator", input="Written.", is_task_complete=True),
        ],
    },
)
async def handoffs(client, id):
    await client.start("Desk", "Help.", id=id)


@story(
    Agent("Planner", team=[BILLING, Agent("Broken"), Agent("Writer")], planner=True),
    scripts={
        "Planner": [
            call(
                "plan",
                tasks=[
                    {"id": "a", "agent": "Billing", "prompt": "Refund."},
                    {"id": "b", "agent": "Broken", "prompt": "Fail."},
                    {"id": "c", "agent": "Writer", "prompt": "Write.", "depends_on": ["a"]},
                    {"id": "d", "agent": "Writer", "prompt": "Never.", "depends_on": ["b"]},
                ],
            ),
            "Done.",
        ],
        "Billing": [call("refund", amount=1), "Refunded."],
        "Writer": ["Written."],
    },
)
async def plan(client, id):
    await settle(await client.start("Planner", "Help.", id=id), YES)


@story(TRIAGE, scripts={"Triage": [DELEGATE, "Done."], "Billing": [*[LOOK] * 4, "Found."]})
async def budget(client, id):
    run = await client.start("Triage", "Help.", id=id, budget=Budget(max_turns=4, max_seconds=600))
    await run.result()
    await run.retry(budget=Budget(max_turns=20))


@story(
    TRIAGE,
    scripts={"Triage": ["Hello.", "Again."], "Billing": ["Ready.", call("refund", amount=1)]},
)
async def long_lived(client, id):
    run = await client.spawn("Triage", "Hi.", id=id)
    await reaches(run, "idle", 1)
    child = await run.spawn("Billing", "Stand by.")
    await reaches(child, "idle", 1)
    await child.send("Refund A-1.")
    await child.wait()
    await child.interrupt()
    await reaches(child, "idle", 2)
    await run.send("Still there?")
    await reaches(run, "idle", 2)
    await run.close()


async def trail_off(request):
    request.on_text("Once upon")
    await asyncio.Event().wait()


@story(Agent("Teller"), scripts={"Teller": [trail_off, trail_off]})
async def streamed(client, id):
    """The first reply is cut and kept. The second is cut by a cancel, and is not."""
    run = await client.spawn("Teller", "Tell a story.", id=id, stream=True)
    async for event in run.events():
        if event.type == "text_delta":
            await (run.interrupt if event.turn == 1 else run.cancel)()
        elif event.type == "turn_ended" and event.turn == 1:
            await run.send("Go on.")


@story(BILLING, scripts={"Billing": [call("refund", amount=1), "Refunded.", "You are welcome."]})
async def conversation(client, id):
    first = await client.start("Billing", "Refund.", id="first", conversation_id="chat")
    await first.wait()
    second = await client.start("Billing", "Thanks.", id=id, conversation_id="chat")

    async def is_waiting():
        return (await second.status()).waiting_for

    await eventually(is_waiting)
    await settle(first, YES)


@story(
    TRIAGE,
    scripts={
        "Triage": [DELEGATE, "Done."],
        "Billing": [[call("read", size=40_000)] * 3, LOOK, call("refund", amount=1), "Refunded."],
    },
    max_history_events=40,
)
async def continued(client, id):
    run = await client.start("Triage", "Help.", id=id)
    await run.wait()
    first = (await run.handle.describe()).run_id

    async def has_continued():
        await run.send("Any news?", wake=False)
        return (await run.handle.describe()).run_id != first

    await eventually(has_continued)
    await settle(run, YES)


@story(
    TRIAGE,
    scripts={
        "Triage": [DELEGATE, "Done."],
        "Billing": [[call("refund", amount=1), call("hang")], "Refunded."],
    },
)
async def cancelled_then_terminated(client, id):
    run = await client.start("Triage", "Help.", id=id)
    for stop in (run.cancel, run.handle.terminate):
        await run.wait()
        await stop()
        await stopped(run)
        await run.retry()
    await settle(run, YES)


@story(
    TRIAGE,
    scripts={"Triage": [DELEGATE, down_once("Done.")], "Billing": [LOOK, down_once("Found.")]},
)
async def retried(client, id):
    run = await client.start("Triage", "Help.", id=id)
    await stopped(run)
    await run.retry()


@story(
    Agent("Triage", subagents=[BILLING.delegate, Agent("Broken").delegate(fail_parent=True)]),
    scripts={
        "Triage": [[DELEGATE, call("Broken", input="Fail.")]],
        "Billing": [call("refund", amount=1)],
    },
)
async def failed_sibling(client, id):
    await client.start("Triage", "Help.", id=id, conversation_id="cut short")


@story(
    Agent("Triage", subagents=[BILLING.delegate(fail_parent=True)]),
    scripts={"Triage": [DELEGATE], "Billing": [LOOK, ModelError("the provider is down")]},
)
async def failed(client, id):
    await client.start("Triage", "I was charged twice.", id=id)
