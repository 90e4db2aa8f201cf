"""Long-lived agents, and messages to any run."""

import asyncio
from contextlib import suppress

import pytest
from temporalio.service import RPCError

from batonpass import Agent, Budget, Hooks, ModelError, Refused, RunNotFound, tool
from batonpass.client.core import commands
from batonpass.testing import ScriptedModel, call
from batonpass.types import Receipt
from batonpass.types.payloads import pack
from tests.teams import Gates, also_continuing_as_new, asked, heard, statuses_become, tree
from tests.trees import results
from tests.waiting import eventually, requests


def echo(request):
    return " ".join(heard(request))


async def settled(run):
    assert await run.wait() == []
    status = await run.status()
    return status.state, status.output, status.unread


@pytest.mark.parametrize(("under_another", "events"), [(False, 4000), (True, 20)])
async def test_an_agent_is_idle_between_messages_until_it_is_closed(serve, events, under_another):
    model = ScriptedModel({"Chat": echo})
    async with serve(Agent("Chat"), model=model, max_history_events=events) as client:
        run = await client.spawn("Chat")
        run = await run.spawn("Chat") if under_another else run
        assert await settled(run) == ("idle", None, 0)
        await run.send("a", wake=False)
        assert await settled(run) == ("idle", None, 1)
        await run.send("b", id="once")
        assert await settled(run) == ("idle", "a b", 0)
        run = client.get(run.id)
        await run.send("b", id="once")
        await run.send("c")
        assert await settled(run) == ("idle", "a b c", 0)
        await run.close()
        await run.close()
        with pytest.raises(Refused, match=r"closed|ended"):
            await run.send("d")
        assert await settled(run) == ("closed", "a b c", 0)
        await run.close()
    assert len(model.requests) == 2


async def test_a_full_inbox_refuses_the_sender_and_the_result_lists_what_was_not_read(serve):
    async with serve(Agent("Chat"), model=ScriptedModel({})) as client:
        run = await client.spawn("Chat")
        for n in range(100):
            await run.handle.signal("send", {"text": str(n), "wake": False})
        with pytest.raises(Refused, match=r"inbox of Chat is full \(100 unread"):
            await run.send("One more")
        await run.close()
        result = await run.result()
    assert (result.status, result.unread) == ("done", [str(n) for n in range(100)])


async def test_an_interrupt_stops_a_turn_or_a_child_and_keeps_unread_messages(serve):
    gates = Gates()

    async def lead(request):
        if heard(request) == ["Think"]:
            await gates.through("thinking")
        return echo(request) if results(request) else call("Worker", input="working")

    model = ScriptedModel({"Lead": lead, "Worker": gates.line})
    async with serve(Agent("Lead", subagents=[Agent("Worker").delegate]), model=model) as client:
        run = await client.spawn("Lead", "Think")
        await gates.reached("thinking")
        with pytest.raises(TimeoutError):
            await run.wait(timeout=0.05)
        await run.send("kept")
        assert (await run.status()).state == "running"
        await run.interrupt()
        assert await settled(run) == ("idle", None, 1)
        await run.send("Delegate")
        await gates.reached("working")
        await run.interrupt()
        assert await settled(run) == ("idle", None, 0)
        await statuses_become(run, "cancelled")
        await run.send("Report")
        assert await settled(run) == ("idle", "Think kept Delegate Report", 0)
    [(text, is_error)] = results(model.requests[-1])
    assert is_error and "interrupted" in text


async def test_an_interrupt_that_is_delivered_twice_spares_the_message_after_it(serve, monkeypatch):
    model, sent = ScriptedModel({"Chat": echo}), []

    async def note(client, run_id, name, order):
        sent.append((name, pack(order)))
        return Receipt(outcome="queued")

    async with serve(Agent("Chat"), model=model) as client:
        run = await client.spawn("Chat")
    monkeypatch.setattr(commands, "deliver", note)
    await run.interrupt()
    await run.send("instead")
    # As when updates time out: their signals arrive, and then they do too.
    for name, payload in sent * 2:
        await run.handle.signal(name, payload)
    async with serve(Agent("Chat"), model=model):
        assert await settled(run) == ("idle", "instead", 0)


async def test_after_an_interrupt_the_model_reads_what_a_plan_had_finished(serve):
    gates = Gates()
    tasks = [{"id": name, "agent": "Worker", "prompt": f"{name} job"} for name in ("quick", "slow")]
    model = ScriptedModel({"Lead": [call("plan", tasks=tasks), "Done."], "Worker": gates.line})
    async with serve(Agent("Lead", team=[Agent("Worker")], planner=True), model=model) as client:
        run = await client.start("Lead", "Go")
        gates.open("quick job")
        await statuses_become(run, "done", "running")
        await run.interrupt()
        await run.send("Report")
        await run.result()
    [(text, is_error)] = results(model.requests[-1])
    assert is_error and '"status":"done","result":"quick job"' in text and "cancelled" in text


async def test_an_interrupted_delegate_holds_its_parent_up_and_a_closed_one_is_an_error(serve):
    gates = Gates()
    calls = [call("Worker", input=name) for name in "ab"]
    work = lambda request: echo(request) if heard(request)[1:] else gates.line(request)  # noqa: E731
    model = ScriptedModel({"Lead": [calls, "Done."], "Worker": work})
    async with serve(Agent("Lead", subagents=[Agent("Worker").delegate]), model=model) as client:
        run = await client.start("Lead", "Go")
        await gates.reached("a", "b")
        first, second = await run.children()
        await first.interrupt()
        await second.close()
        await statuses_become(run, "idle", "incomplete")
        await first.send("instead")
        await run.result()
    assert results(model.requests[-1]) == [
        ("a instead", False),
        ("Worker was closed before it had finished", True),
    ]


async def test_a_run_that_is_closed_unfinished_is_incomplete_and_can_be_retried(serve):
    gates = Gates()
    async with serve(Agent("A"), model=ScriptedModel({"A": gates.line})) as client:
        run = await client.start("A", "a")
        await gates.reached("a")
        await run.close()
        assert (await run.result()).reason == "A was closed before it had finished"
        gates.open("a")
        result = await (await run.retry()).result()
    assert (result.status, result.output) == ("done", "a")


@also_continuing_as_new
async def test_closing_goes_leaves_first_whether_they_are_parked_or_busy(serve, events):
    gates, closed = Gates(), []

    class Record(Hooks):
        def on_close(self, ctx, reason):
            closed.append((ctx.agent, reason))

    agents = [Agent(name) for name in ("Top", "Middle", "Parked", "Busy")]
    model = ScriptedModel({"Parked": echo, "Busy": gates.line})
    async with serve(*agents, model=model, hooks=Record(), max_history_events=events) as client:
        top = await client.spawn("Top")
        middle = await top.spawn("Middle", task_id="m")
        assert (await top.spawn("Middle", task_id="m")).id == middle.id
        parked = await middle.spawn("Parked", "a")
        await statuses_become(top, "idle")
        await parked.send("b")
        assert await settled(parked) == ("idle", "a b", 0)
        if events > 20:  # A model call in flight would hold up continuing as new.
            await middle.spawn("Busy", "busy")
            await gates.reached("busy")
        await top.close()
        result = await top.result()
    leaves = ["Parked", "Busy"] if events > 20 else ["Parked"]
    assert sorted(closed[:-2]) == [(name, "closed") for name in sorted(leaves)]
    assert closed[-2:] == [("Middle", "closed"), ("Top", "closed")]
    assert tree(result.tasks) == [("Middle", "done", [(name, "done") for name in leaves])]
    assert result.usage.turns == 2


async def test_a_spawned_agent_lives_within_its_parents_budget_and_its_own(serve):
    model = ScriptedModel({"Chat": echo})
    async with serve(Agent("Chat"), model=model) as client:
        top = await client.spawn("Chat", budget=Budget(max_children=3, max_turns=2))
        await top.wait()
        frugal = await top.spawn("Chat", "a", budget=Budget(max_turns=1))
        await frugal.wait()
        await frugal.send("b")
        await statuses_become(top, "incomplete")
        other = await top.spawn("Chat", "c")
        await other.wait()
        await other.send("d")
        await top.spawn("Nobody")
        await statuses_become(top, "incomplete", "incomplete", "failed")
        with pytest.raises(Refused, match="max_children=3"):
            await top.spawn("Chat")
        first, second, third = (await top.status()).tasks
    assert (first.limit.value, second.limit.value, len(model.requests)) == (1, 2, 2)
    assert (first.unread, second.unread) == (["b"], ["d"])
    assert "no agent named 'Nobody'" in third.reason


async def test_a_message_that_comes_during_the_last_turn_is_still_read(serve):
    gates = Gates()
    async with serve(Agent("A"), model=ScriptedModel({"A": [gates.line, echo]})) as client:
        run = await client.start("A", "a")
        await gates.reached("a")
        await run.send("late")
        gates.open("a")
        assert (await run.result()).output == "a late"


async def test_a_message_that_comes_after_the_end_is_refused_or_listed_as_unread(serve):
    gates = Gates()

    class Linger(Hooks):
        async def on_close(self, ctx, reason):
            await gates.through(ctx.agent)

    model = ScriptedModel({"Lead": [call("Worker", input="Go"), "Done."], "Worker": ["Done."]})
    lead = Agent("Lead", subagents=[Agent("Worker").delegate])
    async with serve(lead, model=model, hooks=Linger()) as client:
        run = await client.start("Lead", "Go")
        await gates.reached("Worker")
        for name, each in [("Worker", (await run.children())[0]), ("Lead", run)]:
            await gates.reached(name)
            with pytest.raises(Refused, match=f"{name} is closed"):
                await each.send("An update")
            await each.handle.signal("send", {"text": f"For {name}"})
            gates.open(name)
        result = await run.result()
    assert (result.unread, result.tasks[0].unread) == (["For Lead"], ["For Worker"])


async def test_no_message_is_lost_to_a_child_in_the_act_of_failing(serve):
    gates, sent = Gates(), []

    async def fail(request):
        await gates.through("working")
        raise ModelError("the provider is down")

    model = ScriptedModel({"Lead": [call("Worker", input="Go"), "Done."], "Worker": fail})
    async with serve(Agent("Lead", subagents=[Agent("Worker").delegate]), model=model) as client:
        run = await client.start("Lead", "Go")
        await gates.reached("working")
        [child] = await run.children()
        gates.open("working")
        with suppress(RPCError):  # It has closed.
            for number in range(20):
                await child.handle.signal("send", {"text": str(number)})
                sent.append(str(number))
        assert (await run.result()).tasks[0].unread == sent


async def test_messages_that_race_with_parking_and_continue_as_new_are_read_once_in_order(serve):
    model = ScriptedModel({"Chat": echo})
    async with serve(Agent("Chat"), model=model, max_history_events=20) as client:
        top = await client.spawn("Chat")
        child = await top.spawn("Chat")

        async def update(name):
            for n in range(6):
                await child.send(f"{name}{n}")

        async def signal(name):
            for n in range(6):
                await top.handle.signal("send", {"text": f"{name}{n}", "to": [1]})
                await top.status()

        await asyncio.gather(update("a"), update("b"), signal("c"))
        await eventually(lambda: len(heard(model.requests[-1])) >= 18 if model.requests else 0)
        _, output, _ = await settled(child)
    assert sorted(output.split(), key=lambda word: word[0]) == [
        f"{name}{n}" for name in "abc" for n in range(6)
    ]


async def test_a_child_that_has_no_workflow_is_found_by_its_id(serve):
    gates = Gates()
    async with serve(Agent("A"), model=ScriptedModel({"A": gates.line})) as client:
        top = await client.spawn("A", budget=Budget(max_concurrent=1))
        await top.spawn("A", "busy")
        queued = await top.spawn("A")
        await client.get(queued.id).send("Hello")
        assert (await queued.status()).unread == 1
        for wrong in (f"{top.id}/2-B", f"{top.id}/3-A"):
            with pytest.raises(RunNotFound, match=wrong):
                await client.get(wrong).send("Hello")


@tool(needs_approval=True)
def refund() -> str:
    return "refunded"


async def test_once_an_interrupt_has_returned_its_requests_are_gone(serve):
    lead = Agent("Lead", tools=[refund], subagents=[Agent("Billing", tools=[refund]).delegate])
    calls = [call("refund"), call("Billing", input="Go")]
    model = ScriptedModel({"Lead": [calls], "Billing": [call("refund")]})
    async with serve(lead, model=model) as client:
        run = await client.spawn("Lead", "Refund")
        spawned = await run.spawn("Billing", "Refund")
        await requests(run, 3)
        await run.interrupt()
        assert [request.run_id for request in await run.pending()] == [spawned.id]
        await spawned.interrupt()
        assert await run.wait() == []


async def test_a_message_to_a_suspended_run_can_withdraw_its_requests(serve):
    lead = Agent("Lead", subagents=[Agent("Billing", tools=[refund]).delegate])
    model = ScriptedModel(
        {"Lead": [call("Billing", input="Go"), echo], "Billing": [call("refund"), "No refund."]}
    )
    async with serve(lead, model=model) as client:
        run = await client.start("Lead", "Refund")
        [request] = await run.wait()
        await run.send("Hm.")
        assert await run.pending() == [request]
        await run.send("Don't.", withdraw=True)
        result = await run.result()
    assert (result.output, result.usage.tool_calls) == ("Refund Hm. Don't.", 0)
    [(text, is_error)] = results(asked(model, "Billing")[-1])
    assert is_error and "withdrawn: Don't." in text
