import json

from batonpass import Agent, memory_tools
from batonpass.testing import ScriptedModel, call


def obey(request):
    """Makes the call that the message spells, and answers with its result."""
    last = request.messages[-1]
    if last.role == "tool":
        return last.text
    name, arguments = json.loads(last.text)
    return call(name, **arguments)


MODEL = ScriptedModel(dict.fromkeys(["A", "B", "Plain"], obey))
B = Agent("B", tools=[*memory_tools])
A = Agent("A", tools=[*memory_tools], subagents=[B.delegate])


async def use(client, agent, user, tool, /, **arguments):
    run = await client.start(agent, json.dumps([tool, arguments]), user=user)
    return (await run.result()).output


async def recalled(client, agent, user, query):
    return [
        each["text"] for each in json.loads(await use(client, agent, user, "recall", query=query))
    ]


async def test_facts_are_remembered_searched_and_forgotten_across_workers(serve, store_url):
    async with serve(A, model=MODEL, store=store_url) as client:
        await use(client, "A", None, "remember", text="Invoices go to Oslo.")
        await use(client, "A", None, "remember", text="Parcels go to Rome.")
        assert "Shorten it" in await use(client, "A", None, "remember", text="x" * 10_001)
    async with serve(A, Agent("Plain"), model=MODEL, store=store_url) as client:
        [found] = json.loads(await use(client, "A", None, "recall", query='"invoices" OR *'))
        assert found["text"] == "Invoices go to Oslo."
        assert await use(client, "A", None, "forget", id=found["id"]) == "Forgotten."
        assert await recalled(client, "A", None, "") == ["Parcels go to Rome."]
        assert "no tool named 'recall'" in await use(client, "Plain", None, "recall", query="")


async def test_no_agent_or_user_reaches_anothers(serve, store_url):
    async with serve(A, model=MODEL, store=store_url) as client:
        # Through a subagent, which has its own namespace and its parent's user.
        order = json.dumps(["remember", {"text": "The code is 4417."}])
        id = (await use(client, "A", "ann", "B", input=order)).split()[-1].rstrip(".")
        for agent, user in [("A", "ann"), ("B", "bob"), ("B", None)]:
            assert await recalled(client, agent, user, "code") == []
            assert "no fact" in await use(client, agent, user, "forget", id=id)
        assert "Invalid arguments" in await use(client, "B", "bob", "recall", query="", user="ann")
        assert await recalled(client, "B", "ann", "code") == ["The code is 4417."]
