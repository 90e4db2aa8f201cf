"""Background tasks: the chat goes on while a child waits for its approval."""

import pytest

from batonpass import Agent, Budget, ConfigError
from batonpass.testing import call
from tests.client.recovery.world import World, ended
from tests.trees import count, histories, replay
from tests.waiting import eventually

REFUND = call("Billing", input="Refund it.")
BILLING = [call("pay", what="refund"), "Refunded."]


def echo(request):
    return f"Read: {request.messages[-1].text}"


def chat(*lines, billing=BILLING, kind="delegate", budget=None, **options):
    world = World({"Chat": list(lines), "Billing": billing})
    binding = getattr(world.agent("Billing"), kind)(background=True, **options)
    return world, world.agent("Chat", binding, budget=budget or Budget())


async def has_answered(world, turn):
    await eventually(lambda: world.turns["Chat", turn])


async def test_the_agent_talks_on_during_an_approval_and_is_woken_by_the_result(serve):
    look = call("check_task", task_id="task-1")
    world, top = chat(REFUND, echo, look, echo, echo)
    async with serve(top, model=world) as client:
        run = await client.start("Chat", "Refund me.")
        [request] = await run.wait()
        await has_answered(world, 2)
        await run.send("How is it going?")
        await has_answered(world, 4)
        assert (await run.status()).state == "suspended"
        await run.approve(request.id)
        result = await run.result()
        said = [each.text for each in await run.transcript() if each.role == "assistant"]
        read = [event.by async for event in run.events() if event.type == "message"]
        await replay(client, await histories(client, run.id))

    assert "has begun task task-1 in the background" in said[1]
    assert "It waits for a person: Let Billing call pay?" in said[3]
    assert "not from the user" in result.output and result.output.endswith("\nRefunded.")
    assert [(task.background, task.status) for task in result.tasks] == [(True, "done")]
    assert read == [None, "task:task-1"]
    world.assert_all_ran_once("refund")


async def test_the_agent_cancels_a_task_and_its_request_goes(serve):
    wrong, cancel = (call("cancel_task", task_id=id) for id in ("nope", "task-1"))
    world, top = chat(REFUND, "Asked.", wrong, cancel, echo)
    async with serve(top, model=world) as client:
        run = await client.start("Chat", "Refund me.")
        await run.wait()
        await has_answered(world, 2)
        await run.send("Never mind.")
        result = await run.result()
    assert "Your tasks are: task-1." in world.last("Chat").messages[-3].text
    assert "Billing was cancelled" in result.output
    assert [(d.how, d.ok) for d in result.decisions] == [("dropped", False)]
    assert (result.tasks[0].status, world.effects) == ("cancelled", [])


async def test_a_bidirectional_task_asks_back_and_goes_on_in_the_background(serve):
    ask = call("return_to_delegator", input="Which order?", is_task_complete=False)

    def speak(request):
        last = request.messages[-1].text
        if "Which order?" in last or last == "Refund me.":
            return call("handoff_to_Billing", input="A-1", task_id="t")
        return f"Read: {last}"

    world, top = chat(*[speak] * 6, billing=[ask, *BILLING], kind="bidirectional")
    async with serve(top, model=world) as client:
        run = await client.start("Chat", "Refund me.")
        [request] = await run.wait()
        await run.approve(request.id)
        result = await run.result()
    assert "Task t, from Billing: complete." in result.output
    assert (len(result.tasks), world.effects) == (1, ["refund"])
    [spec] = (tool for tool in world.last("Chat").tools if tool.name == "handoff_to_Billing")
    assert "return_to_agent" not in spec.parameters["properties"]


async def test_an_interrupt_leaves_the_task_and_a_close_cancels_it(serve):
    world, top = chat(REFUND, "Asked.")
    async with serve(top, model=world) as client:
        run = await client.spawn("Chat", "Refund me.")
        [request] = await run.wait()
        await run.interrupt()
        assert (await run.status()).pending == [request]
        await run.close()
        result = await run.result()
    assert (result.tasks[0].status, world.effects) == ("cancelled", [])


@pytest.mark.parametrize("how", ["cancelled", "terminated"])
async def test_a_retry_resumes_an_open_task_with_its_request(serve, how):
    world, top = chat(REFUND, "Asked.", echo, billing=[call("do", what="look"), *BILLING])
    async with serve(top, model=world) as client:
        run = await client.start("Chat", "Refund me.")
        [request] = await run.wait()
        await eventually(lambda: has_turns(run, 2))
        await (run.cancel() if how == "cancelled" else run.handle.terminate())
        await ended(run, how)
        await run.retry()
        assert [again.id for again in await run.wait()] == [request.id]
        await run.approve(request.id)
        assert (await run.result()).output.endswith("Refunded.")
    world.assert_all_ran_once("look", "refund")


async def has_turns(run, turns):
    return (await run.status()).turn >= turns


@pytest.mark.parametrize("fail_parent", [False, True])
async def test_a_failure_that_no_model_has_read_is_resumed_by_a_retry(serve, fail_parent):
    world, top = chat(REFUND, "Asked.", echo, echo, fail_parent=fail_parent)
    world.down = {("Billing", 2), ("Chat", 3)}
    async with serve(top, model=world) as client:
        run = await client.start("Chat", "Refund me.")
        [request] = await run.wait()
        await has_answered(world, 2)
        await run.approve(request.id)
        assert ("in task task-1" if fail_parent else "in turn 3") in await ended(run)
        world.down.clear()
        result = await (await run.retry()).result()
        told = "".join(each.text for each in await run.transcript() if each.role == "user")
    assert result.output.endswith("Refunded.") and world.effects == ["refund"]
    assert ("has been resumed" in told) is not fail_parent


async def test_a_fork_asks_again_for_the_approval_of_an_open_task(serve):
    world, top = chat(REFUND, "Asked.", "Still waiting.", echo, needs_approval=True)
    async with serve(top, model=world) as client:
        run = await client.start("Chat", "Refund me.")
        [first] = await run.wait()
        await run.approve(first.id)
        await run.wait(besides=[first.id])
        await has_answered(world, 2)
        await run.send("Well?")
        await has_answered(world, 3)
        [again] = await (await run.fork(3)).wait()
    assert (again.tool, again.agent) == ("Billing", "Chat") and again.id != first.id


async def test_the_task_spends_the_runs_budget_and_a_retry_with_more_finishes_it(serve):
    work = [call("do", what=str(number)) for number in range(3)]
    world, top = chat(REFUND, echo, echo, billing=[*work, "Done."], budget=Budget(max_tool_calls=2))
    async with serve(top, model=world) as client:
        run = await client.start("Chat", "Go.")
        stopped = await run.result()
        assert (stopped.status, stopped.limit.name) == ("incomplete", "max_tool_calls")
        result = await (await run.retry(budget=Budget(max_tool_calls=3))).result()
    assert result.output.endswith("Done.") and world.effects == ["0", "1", "2"]


async def test_a_long_chat_continues_as_new_and_outlasts_the_default_turns(serve, monkeypatch):
    monkeypatch.setattr("batonpass.workflows.budget.rules.DEFAULT_TURNS", 5)
    messages = 12
    world, top = chat(REFUND, *[echo] * (messages + 2))
    async with serve(top, model=world, max_history_events=100) as client:
        run = await client.start("Chat", "Refund me.")
        [request] = await run.wait()
        for number in range(messages):
            await eventually(lambda number=number: has_turns(run, number + 2))
            await run.send(f"Message {number}")
        await eventually(lambda: has_turns(run, messages + 2))
        await run.approve(request.id)
        assert (await run.result()).output.endswith("Refunded.")
        assert count(await histories(client, run.id), "workflow_execution_continued_as_new")
    world.assert_all_ran_once("refund")


async def test_a_child_with_a_background_task_returns_only_after_it(serve):
    world, middle = chat(REFUND, "Asked.", echo)
    world.scripts["Top"] = [call("Chat", input="Refund me."), echo]
    async with serve(world.agent("Top", middle), model=world) as client:
        run = await client.start("Top", "Go.")
        [request] = await run.wait()
        await has_answered(world, 2)
        await run.approve(request.id)
        assert (await run.result()).output.endswith("Refunded.")


def test_a_plain_handoff_has_no_task_to_run_in_the_background():
    with pytest.raises(ConfigError, match="background"):
        Agent("Billing").handoff(background=True)
