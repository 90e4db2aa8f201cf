"""`delegate(conversation="NAME")`: one conversation of a subagent, for every run and parent."""

from batonpass import Agent, tool
from batonpass.testing import ScriptedModel, call
from tests.teams import also_continuing_as_new, heard, tree
from tests.trees import histories, replay
from tests.waiting import eventually


@tool(needs_approval=True)
def hold() -> str:
    return "held"


def keeper(request):
    """Waits for a person if it is told to. Its answer is all that it has been told."""
    return call("hold") if request.messages[-1].text == "hold" else "|".join(heard(request))


def passes_on(request):
    last = request.messages[-1]
    return call(request.tools[0].name, input=last.text) if last.role == "user" else last.text


CLERK = Agent("Clerk", tools=[hold])
PARENTS = [
    Agent("A", subagents=[CLERK.delegate(conversation="books")]),
    Agent("B", subagents=[CLERK.bidirectional(conversation="books")]),
    Agent("OtherName", subagents=[CLERK.delegate(conversation="diary")]),
    Agent("OtherAgent", subagents=[Agent("Auditor").delegate(conversation="books")]),
]
MODEL = ScriptedModel(
    {"Clerk": keeper, "Auditor": keeper} | {parent.name: passes_on for parent in PARENTS}
)


async def say(client, agent, text, **options):
    return (await (await client.start(agent, text, **options)).result()).output


async def child_of(client, run):
    async def started():
        return [task for task in (await run.status()).tasks if task.status == "running"]

    [task] = await eventually(started)
    return client.get(task.run_id)


async def hold_and_queue(client):
    """A's child has the conversation and waits for a person, and B's child waits for it."""
    first = await client.start("A", "hold")
    [request] = await first.wait()
    holder = await child_of(client, first)
    second = await client.start("B", "later")
    waiter = await child_of(client, second)

    async def is_waiting():
        return (await waiter.status()).waiting_for == holder.id

    await eventually(is_waiting)
    return first, request, holder, second


@also_continuing_as_new
async def test_it_lasts_across_runs_parents_and_workers_for_one_agent_and_name(serve, events):
    async with serve(*PARENTS, model=MODEL, max_history_events=events) as client:
        assert await say(client, "A", "one", conversation_id="c") == "one"
    async with serve(*PARENTS, model=MODEL, max_history_events=events) as client:
        assert "one|two" in await say(client, "B", "two", conversation_id="d")
        assert await say(client, "OtherName", "x") == "x"
        assert await say(client, "OtherAgent", "y") == "y"
        for id in ("books", "books//Clerk"):
            assert await say(client, "Clerk", "z", conversation_id=id) == "z"
        assert await say(client, "A", "three") == "one|two|three"
        await client.store.conversations.delete("books//Clerk")
        assert await say(client, "A", "four") == "four"


async def test_calls_of_one_turn_take_turns(serve):
    script = [[call("Clerk", input="x"), call("Clerk", input="y")], "Done."]
    async with serve(PARENTS[0], model=ScriptedModel({"A": script, "Clerk": keeper})) as client:
        result = await (await client.start("A", "Go.")).result()
    assert [task.output for task in result.tasks] in (["x", "x|y"], ["y|x", "y"])


async def test_calls_of_separate_parents_take_turns(serve):
    async with serve(*PARENTS, model=MODEL) as client:
        first, request, _, second = await hold_and_queue(client)
        await first.approve(request.id)
        assert (await first.result()).output == "hold"
        assert (await second.result()).tasks[0].output == "hold|later"
        await replay(client, await histories(client, second.id))


async def test_a_terminated_holder_frees_it(serve):
    async with serve(*PARENTS, model=MODEL) as client:
        await say(client, "A", "one")
        first, _, holder, second = await hold_and_queue(client)
        await holder.handle.terminate()
        assert (await second.result()).tasks[0].output == "one|later"
        assert tree((await first.result()).tasks) == [("Clerk", "failed")]


async def test_a_holder_whose_root_is_terminated_frees_it(serve):
    async with serve(*PARENTS, model=MODEL) as client:
        first, _, _, second = await hold_and_queue(client)
        await first.handle.terminate()
        assert (await second.result()).tasks[0].output == "hold|later"


async def test_a_call_from_below_the_holder_fails_instead_of_waiting_for_ever(serve):
    clerk = Agent("Clerk")
    binding = clerk.delegate(conversation="books")
    clerk.subagents.append(Agent("Junior", subagents=[binding]).delegate)
    model = ScriptedModel(dict.fromkeys(["A", "Clerk", "Junior"], passes_on))
    async with serve(Agent("A", subagents=[binding]), model=model) as client:
        run = await client.start("A", "Go.")
        result = await run.result()
    assert tree(result.tasks) == [("Clerk", "done", [("Junior", "done", [("Clerk", "failed")])])]
    assert f"{run.id}/1-Clerk has the conversation, and is waiting for this task" in result.output
