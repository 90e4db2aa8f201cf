import asyncio
import threading
from contextlib import asynccontextmanager

import pytest
from pydantic import BaseModel
from temporalio.api.common.v1 import Payload
from temporalio.client import WorkflowFailureError
from temporalio.common import RawValue

from batonpass import Agent, ModelError, ModelSettings, RunFailed, ToolContext, tool
from batonpass.models import ModelReply
from batonpass.testing import ScriptedModel, call
from batonpass.types import Call


class Order(BaseModel):
    id: str
    total: float


@tool
def double(order: Order) -> Order:
    return Order(id=order.id, total=order.total * 2)


def results(request):
    return [(m.text, m.is_error) for m in request.messages if m.role == "tool"]


async def test_an_agent_calls_a_tool_and_answers(serve):
    model = ScriptedModel({"A": [call("double", order={"id": "o", "total": 2}), "Four."]})
    async with serve(Agent("A", tools=[double]), model=model) as client:
        run = await client.start("A", "Double it")
        assert await run.wait() == []
        result = await run.result()
    assert (result.status, result.output, result.last_agent) == ("done", "Four.", "A")
    assert (result.usage.turns, result.usage.tool_calls) == (2, 1)
    assert results(model.requests[-1]) == [('{"id":"o","total":4.0}', False)]


async def test_a_task_comes_back_with_its_artifacts_after_an_approval_at_the_root(serve, run_id):
    refunds = []

    @tool(needs_approval=True)
    def refund(amount: float, ctx: ToolContext) -> str:
        refunds.append((amount, ctx.task_id, ctx.approval.by, ctx.artifacts["ticket"].value))
        ctx.artifacts.write("receipt", {"amount": amount})
        return "refunded"

    billing = Agent("Billing", tools=[refund])
    triage = Agent("Triage", subagents=[billing.bidirectional])
    model = ScriptedModel(
        {
            "Triage": [
                call("handoff_to_Billing", input="Refund", task_id="t1", artifacts=["ticket"]),
                "Done.",
            ],
            "Billing": [call("refund", amount=5), "Refunded."],
        }
    )
    async with serve(triage, model=model) as client:
        run = await client.start("Triage", "Help", id=run_id, artifacts={"ticket": "twice"})
        [request] = await run.wait()
    assert (request.path, request.arguments, refunds) == (["Triage", "Billing"], {"amount": 5}, [])
    await run.handle.signal("answer", {"id": request.id, "ok": True, "by": "ops"})
    async with serve(triage, model=model):
        result = await run.result()
    assert refunds == [(5, "t1", "ops", "twice")]
    assert result.artifact("receipt").made_by == "Billing"
    assert [(t.id, t.run_id, t.status) for t in result.tasks] == [
        ("t1", f"{run_id}/1-Billing", "done")
    ]
    assert len(model.requests) == result.usage.turns == 4


async def test_calls_run_at_once_and_their_results_keep_call_order(serve):
    barrier, second_done = threading.Barrier(2, timeout=20), threading.Event()

    @tool
    def meet(n: int) -> int:
        barrier.wait()
        second_done.set() if n == 2 else second_done.wait(20)
        return n

    model = ScriptedModel({"A": [[call("meet", n=1), call("meet", n=2)], "ok"]})
    async with serve(Agent("A", tools=[meet]), model=model) as client:
        await (await client.start("A", "go")).result()
    assert results(model.requests[-1]) == [("1", False), ("2", False)]


async def test_without_parallel_tool_calls_each_is_scheduled_after_the_last_has_ended(serve):
    agent = Agent("A", tools=[double], model_settings=ModelSettings(parallel_tool_calls=False))
    model = ScriptedModel({"A": [[call("double", order={"id": "o", "total": 1})] * 3, "ok"]})
    async with serve(agent, model=model) as client:
        run = await client.start("A", "go")
        await run.result()
    kinds = [event.WhichOneof("attributes") for event in (await run.handle.fetch_history()).events]
    steps = [k.split("_")[2] for k in kinds if k.startswith("activity") and "started" not in k]
    assert steps == ["scheduled", "completed"] * 5


async def test_every_bad_call_gets_one_error_result_and_the_run_goes_on(serve):
    @tool
    def broken() -> str:
        raise KeyError("boom")

    @tool
    def pay(amount: float) -> str:
        return "paid"

    calls = {
        "no tool named 'nope'": call("nope"),
        "KeyError: 'boom'": Call(name="broken", arguments=""),
        "amount: Field required": call("pay"),
        "extra: Extra inputs": call("pay", amount=1, extra=2),
        "finite number": call("pay", amount="NaN"),
        "EOF while parsing": Call(name="pay", arguments='{"amount": '),
        "one JSON object": Call(name="pay", arguments="[1]"),
    }
    model = ScriptedModel({"A": [list(calls.values()), "Sorry."]})
    async with serve(Agent("A", tools=[broken, pay]), model=model) as client:
        result = await (await client.start("A", "go")).result()
    assert result.output == "Sorry."
    for expected, (text, is_error) in zip(calls, results(model.requests[-1]), strict=True):
        assert is_error and expected in text


async def test_a_reply_cut_at_the_token_limit_runs_no_call(serve):
    cut = ModelReply(calls=[call("double", order={"id": "o", "total": 1})], stop="length")
    model = ScriptedModel({"A": [cut, ModelReply(text="Half an ans", stop="length")]})
    async with serve(Agent("A", tools=[double]), model=model) as client:
        result = await (await client.start("A", "go")).result()
    assert (result.status, result.output, result.usage.tool_calls) == (
        "incomplete",
        "Half an ans",
        0,
    )
    assert "output tokens" in result.reason


async def test_tools_get_metadata_and_resources_and_models_see_neither(serve):
    seen, events = [], []

    @asynccontextmanager
    async def resources():
        events.append("open")
        yield "pool"
        events.append("closed")

    @tool
    async def look(ctx: ToolContext) -> str:
        seen.append((ctx.metadata, ctx.resources, ctx.path, ctx.root_id))
        return "ok"

    child = Agent("Child", tools=[look], instructions=lambda ctx: f"You are {ctx.agent}.")
    model = ScriptedModel({"A": [call("Child", input="go"), "ok"], "Child": [call("look"), "ok"]})
    async with serve(Agent("A", subagents=[child]), model=model, resources=resources) as client:
        run = await client.start("A", "go", metadata={"tenant": "acme"})
        await run.result()
    assert seen == [({"tenant": "acme"}, "pool", ("A", "Child"), run.id)]
    assert events == ["open", "closed"]
    assert "acme" not in repr(model.requests)
    assert model.requests[1].instructions == "You are Child."


async def test_starting_twice_with_one_id_gives_the_same_run_also_after_its_end(serve, run_id):
    model = ScriptedModel({"A": [lambda request: request.messages[0].text]})
    async with serve(Agent("A"), model=model) as client:
        runs = await asyncio.gather(*(client.start("A", "first", id=run_id) for _ in range(2)))
        await runs[0].result()
        assert (await (await client.start("A", "second", id=run_id)).result()).output == "first"
    assert len(model.requests) == 1


def raw(data, encoding=b"json/plain"):
    return RawValue(Payload(metadata={"encoding": encoding}, data=data))


async def test_malformed_input_fails_the_run_and_names_the_cause(serve, run_id):
    cases = [
        ([], "one JSON object"),
        (["hello"], "one JSON object"),
        ([{"agent": "A", "input": "x"}, 2], "one JSON object"),
        ([{"input": "x"}], "agent: Field required"),
        ([{"agent": "A"}], "input"),
        ([{"agent": "A", "input": 5}], "input: Input should be a valid string"),
        ([{"agent": "A", "input": "x", "budgte": {}}], "budgte"),
        ([{"agent": "A", "input": "x", "budget": {"max_turns": 0}}], "max_turns"),
        ([{"agent": "A", "checkpoint": {"version": 99}}], "newer release"),
        ([raw(b'{"agent": "A", "input": "\\ud800"}')], "not valid"),
        (
            [raw(b'{"agent":"A","input":"x","metadata":{"a":' + b"[" * 99 + b"]" * 99 + b"}}")],
            "nested",
        ),
        ([raw(b"{oops")], "Payload at index 0"),
        ([raw(b"x", b"no/such")], "Unknown payload encoding"),
    ]
    async with serve(Agent("A"), model=ScriptedModel({})) as client:
        for number, (arguments, cause) in enumerate(cases):
            with pytest.raises(WorkflowFailureError) as failure:
                await client.temporal.execute_workflow(
                    "AgentRun",
                    args=arguments,
                    id=f"{run_id}-{number}",
                    task_queue=client.task_queue,
                )
            assert cause in failure.value.cause.message


async def test_an_unknown_agent_fails_the_run_and_the_known_ones_are_named(serve):
    async with serve(Agent("A"), Agent("B"), model=ScriptedModel({}), deploy_grace=0) as client:
        with pytest.raises(RunFailed, match=r"no agent named 'C'. The agents are: A, B"):
            await (await client.start("C", "go")).result()


async def test_a_permanent_model_error_fails_the_run_at_once(serve):
    model = ScriptedModel({"A": [ModelError("401: bad key")]})
    async with serve(Agent("A"), model=model) as client:
        with pytest.raises(RunFailed, match="A failed in turn 1: 401: bad key"):
            await (await client.start("A", "go")).result()
    assert len(model.requests) == 1
