import pytest

from batonpass import Agent, Refused, tool
from batonpass.testing import call
from tests.client.recovery.world import World, ended


def said(request):
    return [(message.role, message.text) for message in request.messages if message.text]


async def test_a_fork_keeps_earlier_turns_and_asks_for_approvals_again(serve):
    lines = [call("Leaf", input="look"), call("Leaf", input="pay"), "Done."]

    def leaf(request):
        task = request.messages[0].text
        return (
            "Done." if request.messages[1:] else call("pay" if task == "pay" else "do", what=task)
        )

    world = World({"Top": lines, "Leaf": leaf})
    async with serve(world.agent("Top", world.agent("Leaf")), model=world) as client:
        run = await client.start("Top", "go")
        [first] = await run.wait()
        await run.approve(first.id, always=True)
        await run.result()

        fork = await run.fork(2, id=f"{run.id}-fork")
        [second] = await fork.wait()
        assert (second.root_id, second.run_id) == (fork.id, f"{fork.id}/2-Leaf")
        with pytest.raises(Refused, match="no such request"):
            await fork.approve(first.id)
        assert world.effects == ["look", "pay"]
        await fork.approve(second.id)
        result = await fork.result()
        assert await fork.transcript() == await run.transcript()
    assert world.effects == ["look", "pay", "pay"]
    assert len(set(world.keys)) == 3
    assert [world.turns["Top", turn] for turn in (1, 2, 3)] == [1, 2, 2]
    assert [decision.request.id for decision in result.decisions] == [second.id]


async def test_a_fork_may_have_another_model_and_a_message(serve):
    first = World({"A": [call("do", what="it"), "Old.", "More."]}, "scripted:first")
    second = World({"A": [None, "New."]}, "scripted:second")
    async with serve(first.agent("A", model=first), Agent("Other", model=second)) as client:
        run = await client.start("A", "go")
        await run.result()
        fork = await run.fork(2, model="scripted:second", message="Be brief.")
        assert (await fork.result()).output == "New."
        assert said(second.last("A")) == [("user", "go"), ("tool", "did it"), ("user", "Be brief.")]

        with pytest.raises(Refused, match="needs a message"):
            await run.fork(3)
        assert (await (await run.fork(3, message="And?")).result()).output == "More."
        for turn in (0, 4):
            with pytest.raises(Refused, match="from turn 1 to 3"):
                await run.fork(turn)
        with pytest.raises(Refused, match="already a run"):
            await run.fork(1, id=run.id)
        assert (await run.result()).output == "Old."
    assert first.effects == ["it"]


async def test_a_fork_reaches_back_through_retries_and_continue_as_new(serve):
    steps = [str(number) * 20_000 for number in range(7)]
    world = World({"A": [*(call("do", what=what) for what in steps), "Done."]})
    world.down = {("A", 7)}
    async with serve(world.agent("A"), model=world, max_history_events=40) as client:
        run = await client.start("A", "go")
        await ended(run)
        world.down.clear()
        await (await run.retry()).result()
        for turn in (1, 6):
            world.effects.clear()
            fork = await run.fork(turn)
            await fork.result()
            assert world.effects == steps[turn - 1 :]
            assert await fork.transcript() == await run.transcript()


async def test_a_fork_of_a_waiting_run_reads_its_conversation_and_adds_nothing(serve):
    world = World({"A": ["Hello.", call("pay", what="bill"), "Paid."]})
    async with serve(world.agent("A"), model=world) as client:
        await (await client.start("A", "hi", conversation_id="chat")).result()
        run = await client.start("A", "pay", conversation_id="chat")
        await run.wait()
        fork = await run.fork(1)
        await fork.approve((await fork.wait())[0].id)
        await fork.result()
        assert said(world.last("A"))[:3] == [
            ("user", "hi"),
            ("assistant", "Hello."),
            ("user", "pay"),
        ]
        assert len(await client.store.conversations.read("chat", 100)) == 2
        assert len(await run.pending()) == 1


async def test_a_yes_that_a_parked_child_holds_does_not_count_in_a_fork(serve):
    attempts = []

    @tool(needs_approval=True, on_error="fail")
    def wire() -> str:
        attempts.append("wire")
        raise OSError("the bank is down")

    handing = call("handoff_to_Leaf", input="go", task_id="t")
    world = World({"Top": [handing, "Gave up.", handing], "Leaf": [call("wire")]})
    top = Agent("Top", subagents=[Agent("Leaf", tools=[wire]).bidirectional])
    async with serve(top, model=world) as client:
        run = await client.start("Top", "go")
        [first] = await run.wait()
        await run.approve(first.id)
        await run.result()
        [second] = await (await run.fork(3, message="Try again.")).wait()
    assert (second.kind, second.tool, attempts) == ("approval", "wire", ["wire"])
    assert second.id != first.id and world.turns["Leaf", 1] == 1
