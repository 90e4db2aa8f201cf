import pytest

from batonpass import Agent, Budget, Hooks, ModelError, RunFailed, tool
from batonpass.testing import ScriptedModel, call
from tests.teams import Gates, also_continuing_as_new
from tests.trees import count, histories, results


class Lives(Hooks):
    def __init__(self):
        self.seen = []

    def on_spawn(self, ctx):
        self.seen.append(f"{ctx.agent} spawn")

    async def on_close(self, ctx, reason):
        self.seen.append(f"{ctx.agent} {reason}")


class Everything(Lives):
    def before_turn(self, ctx, request):
        self.seen.append(f"before {request.messages[-1].text}")

    def after_turn(self, ctx, reply):
        self.seen.append(f"after {reply.text or reply.calls[0].name}")

    def before_tool(self, ctx, tool, arguments):
        self.seen.append(f"{tool} {arguments}")

    def after_tool(self, ctx, tool, arguments, result):
        self.seen.append(f"{tool} gave {result}")

    def on_metric(self, ctx, name, value):
        if value > 0:
            self.seen.append(name)


@tool
def double(n: int) -> int:
    return 2 * n


async def test_hooks_fire_in_order_and_only_on_close_needs_an_activity_of_its_own(serve):
    hooks, script = Everything(), [call("double", n=2), "Four."]
    agents = Agent("A", tools=[double], hooks=hooks), Agent("Bare", tools=[double])
    async with serve(*agents, model=ScriptedModel({"A": script, "Bare": script})) as client:
        activities = []
        for agent in agents:
            run = await client.start(agent, "Go")
            await run.result()
            activities.append(count(await histories(client, run.id), "activity_task_scheduled"))
    metrics = ["model_seconds", "input_tokens", "output_tokens"]
    assert hooks.seen == [
        *["A spawn", "before Go", *metrics, "after double"],
        *["double {'n': 2}", "double gave 4", "tool_seconds"],
        *["before 4", *metrics, "after Four.", "A done"],
    ]
    assert activities == [4, 3]


async def test_tool_hooks_veto_supply_replace_and_withhold(serve):
    ran = []

    @tool
    def fetch(key: str) -> str:
        ran.append(key)
        return f"real {key}"

    class Guard(Hooks):
        def before_tool(self, ctx, tool, arguments):
            if arguments["key"] == "forbidden":
                raise PermissionError("not yours")
            return 0 if arguments["key"] == "cached" else None

        def after_tool(self, ctx, tool, arguments, result):
            if arguments["key"] == "broken":
                raise KeyError("redactor")
            return "redacted" if arguments["key"] == "secret" else None

    calls = [call("fetch", key=key) for key in ("forbidden", "cached", "secret", "broken", "plain")]
    model = ScriptedModel({"A": [calls, "Done."]})
    async with serve(Agent("A", tools=[fetch], hooks=Guard()), model=model) as client:
        await (await client.start("A", "Go")).result()
    assert sorted(ran) == ["broken", "plain", "secret"]
    assert results(model.requests[-1]) == [
        ("This call was vetoed. PermissionError: not yours", True),
        ("0", False),
        ("redacted", False),
        ("The call ran, but its result is withheld. KeyError: 'redactor'", True),
        ("real plain", False),
    ]


@also_continuing_as_new
async def test_the_workers_hooks_fill_in_and_each_agent_spawns_and_closes_once(serve, events):
    workers = Lives()

    class Own(Hooks):
        def on_spawn(self, ctx):
            workers.seen.append("its own")

    child = Agent("Child", tools=[double], hooks=Own())
    first = Agent("First", subagents=[Agent("Second", subagents=[child.delegate]).handoff])
    model = ScriptedModel(
        {
            "First": [call("handoff_to_Second")],
            "Second": [call("Child", input="Go"), "Done."],
            "Child": [call("double", n=1), call("double", n=2), "Done."],
        }
    )
    async with serve(first, model=model, hooks=workers, max_history_events=events) as client:
        await (await client.start("First", "Go")).result()
    assert workers.seen == [
        *["First spawn", "First handoff", "Second spawn"],
        *["its own", "Child done", "Second done"],
    ]


async def test_on_close_is_told_each_way_of_stopping(serve):
    hooks, gates = Lives(), Gates()

    @tool(needs_approval=True)
    def pay() -> str:
        return "paid"

    async def fail(request):
        await gates.through("fail")
        return ModelError("no quota")

    bound = [
        Agent("Asks").bidirectional,
        Agent("Spends", tools=[double], budget=Budget(max_turns=1)).delegate,
        Agent("Fails").delegate(fail_parent=True),
        Agent("Waits", tools=[pay]).delegate,
    ]
    model = ScriptedModel(
        {
            "Lead": [
                [call("handoff_to_Asks", input="Go"), call("Spends", input="Go")],
                [call("Fails", input="Go"), call("Waits", input="Go")],
            ],
            "Asks": [call("return_to_delegator", input="?", is_task_complete=False)],
            "Spends": [call("double", n=1)],
            "Fails": fail,
            "Waits": [call("pay")],
        }
    )
    async with serve(Agent("Lead", subagents=bound), model=model, hooks=hooks) as client:
        run = await client.start("Lead", "Go")
        await run.wait()
        gates.open("fail")
        with pytest.raises(RunFailed):
            await run.result()
    assert sorted(each for each in hooks.seen if "spawn" not in each) == [
        "Asks asking",
        "Fails failed",
        "Lead failed",
        "Spends incomplete",
        "Waits incomplete",
    ]


async def test_a_turn_hook_that_raises_fails_the_run_but_the_others_cannot(serve):
    class Broken(Hooks):
        def after_turn(self, ctx, reply):
            if reply.calls:
                raise ValueError("no calls today")

        def on_metric(self, ctx, name, value):
            raise OSError("statsd is down")

        def on_close(self, ctx, reason):
            raise OSError("so is this")

    script = lambda r: call("double", n=1) if r.messages[0].text == "Call" else "Hi."  # noqa: E731
    agent = Agent("A", tools=[double], hooks=Broken())
    async with serve(agent, model=ScriptedModel({"A": script})) as client:
        talking, calling = await client.start("A", "Talk"), await client.start("A", "Call")
        assert (await talking.result()).output == "Hi."
        with pytest.raises(RunFailed, match="after_turn hook raised ValueError: no calls today"):
            await calling.result()
        assert (await calling.status()).usage.tool_calls == 0
