import asyncio
import json
from contextlib import aclosing

import pytest
from pydantic import TypeAdapter

from batonpass import Agent, ModelError, Refused, RunFailed, RunNotFound, tool
from batonpass.testing import ScriptedModel, call
from batonpass.types import Event
from tests.trees import count, histories


@tool
def echo(text: str) -> str:
    return text


@tool(needs_approval=True)
def pay(note: str) -> str:
    return "paid"


async def collect(run, after=None):
    return [event async for event in run.events(after)]


async def first(run, type, after=None):
    async with aclosing(run.events(after)) as events:
        async for event in events:
            if event.type == type:
                return event
    raise AssertionError(f"the stream ended without a {type}")


def facts(events):
    return sorted(event.model_dump_json(exclude={"id"}) for event in events)


def of(events, type):
    return [event for event in events if event.type == type]


async def test_a_live_stream_tells_the_whole_tree_in_order(serve):
    billing, closer = Agent("Billing", tools=[pay]), Agent("Closer")
    triage = Agent("Triage", subagents=[billing.delegate, closer.handoff])
    model = ScriptedModel(
        {
            "Triage": [[call("nope"), call("Billing", input="Pay")], call("handoff_to_Closer")],
            "Billing": [call("pay", note="rent"), "Paid."],
            "Closer": ["Bye."],
        }
    )
    async with serve(triage, model=model) as client:
        run, seen = await client.start("Triage", "Hello"), []
        async for event in run.events():
            seen.append(event)
            if event.type == "request":
                await run.handle.signal("answer", {"id": "wrong", "ok": True})
                await run.send("Hurry", by="ann")
                await run.approve(event.request.id, by="ann")
        result = await run.result()

    def story(position):
        return [(e.agent, e.type) for e in seen if e.position == position]

    turn = ["turn_started", "turn_ended"]
    assert [type for _, type in story([1])] == [
        *["started", *turn, "request", "decision", "tool_started", "tool_ended", *turn, "ended"]
    ]
    assert story([]) == [
        *(("Triage", t) for t in ["started", *turn, "tool_ended", "ignored", "message", *turn]),
        *(("Closer", t) for t in ["handoff", *turn, "ended"]),
    ]
    assert [(e.tool, e.status) for e in of(seen, "tool_ended")] == [
        ("nope", "invalid"),
        ("pay", "ok"),
    ]
    assert of(seen, "ignored")[0].cause == "no such request: 'wrong'"
    assert of(seen, "decision")[0].decision == result.decisions[0]
    assert sum(e.usage.tokens for e in of(seen, "turn_ended")) == result.usage.tokens
    assert (seen[0].input, seen[-1].status, seen[-1].output) == ("Hello", "done", "Bye.")

    # The worker has stopped, and none is needed.
    assert facts(await collect(run)) == facts(seen)
    child = await collect(client.get(result.tasks[0].run_id))
    assert facts(child) == facts(e for e in seen if e.position == [1])
    relayed = [json.loads(event.model_dump_json()) for event in seen]
    assert TypeAdapter(list[Event]).validate_python(relayed) == seen


async def test_resuming_loses_and_doubles_nothing_through_continue_as_new_and_a_retry(serve):
    worker = Agent("Worker", tools=[echo])
    lead = Agent("Lead", subagents=[worker.delegate])
    script = {
        "Lead": [[call("Worker", input=f"part {n}") for n in range(2)], ModelError("down")],
        "Worker": [call("echo", text="a"), call("echo", text="b"), "Done."],
    }
    async with serve(lead, model=ScriptedModel(script), max_history_events=25) as client:
        run, live = await client.start("Lead", "Go"), []

        async def reconnect_after_each_event():
            while True:
                async with aclosing(run.events(live[-1].id if live else None)) as events:
                    if not (event := await anext(events, None)):
                        return
                    live.append(event)

        await reconnect_after_each_event()
        assert (live[-1].status, live[-1].reason) == ("failed", "Lead failed in turn 2: down")
        assert count(await histories(client, run.id), "workflow_execution_continued_as_new") >= 2
        script["Lead"][1] = "All done."
        await run.retry()
        await reconnect_after_each_event()

    whole = await collect(run)
    assert facts(live) == facts(whole)
    assert len({event.id for event in whole}) == len(whole)
    assert sorted(e.text for e in of(whole, "tool_ended")) == ["a", "a", "b", "b"]
    assert [e.status for e in of(whole, "ended") if not e.position] == ["failed", "done"]
    assert [e.resumed for e in of(whole, "started") if not e.position] == [False, True]


async def test_a_request_too_large_for_history_is_told_whole_and_so_is_its_expiry(serve):
    note = "x" * 2_200_000
    brief = tool(name="pay", needs_approval=True, approval_expires_in=0.2)(pay.function)
    model = ScriptedModel({"A": [call("pay", note=note), "Too late."]})
    async with serve(Agent("A", tools=[brief]), model=model) as client:
        seen = await collect(await client.start("A", "Pay"))
    assert of(seen, "request")[0].request.arguments == {"note": note}
    assert [e.decision.how for e in of(seen, "decision")] == ["expired"]
    assert seen[-1].status == "done"


async def test_a_call_that_a_termination_cuts_off_has_an_unknown_outcome(serve):
    @tool
    async def hang() -> None:
        await asyncio.Event().wait()

    model = ScriptedModel({"A": [call("hang")]})
    async with serve(Agent("A", tools=[hang]), model=model) as client:
        run = await client.start("A", "Go")
        started = await first(run, "tool_started")
        await run.handle.terminate(reason="enough")
        lost, ended = await collect(run, started.id)
    assert (lost.call_id, lost.status) == (started.call_id, "unknown")
    assert (ended.status, ended.reason) == ("terminated", "enough")


async def test_a_run_says_whose_conversation_it_waits_for(serve):
    model = ScriptedModel({"A": [call("pay", note="n"), "Paid."]})
    async with serve(Agent("A", tools=[pay]), model=model) as client:
        holder = await client.start("A", "One", conversation_id="c")
        await first(holder, "request")
        second = await client.start("A", "Two", conversation_id="c")
        assert (await first(second, "waiting")).holder == holder.id


async def test_bad_input_and_bad_bookmarks_are_explained(serve, run_id):
    async with serve(Agent("A"), model=ScriptedModel({"A": ["Hi."]})) as client:
        other = await collect(await client.start("A", "Hello"))
        await client.temporal.start_workflow("AgentRun", 7, id=run_id, task_queue=client.task_queue)
        run = client.get(run_id)
        with pytest.raises(RunFailed) as failure:
            await run.result()
    assert [getattr(e, "reason", None) for e in await collect(run)] == [None, str(failure.value)]
    with pytest.raises(Refused, match="must be the id of an event"):
        await collect(run, "7")
    with pytest.raises(Refused, match=f"no event of {run_id}"):
        await collect(run, other[0].id)
    with pytest.raises(RunNotFound):
        await collect(client.get("nobody"))
