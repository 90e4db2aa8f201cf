"""The ways in which a step comes to wait for a person, and what the decision does to it."""

import asyncio
from datetime import timedelta

import pytest
from pydantic import BaseModel, Field

from batonpass import Agent, Refused, RunFailed, ToolContext, ask_person, tool
from batonpass.testing import ScriptedModel, call
from tests.refunds import by_amount, refunder, refunds, told
from tests.waiting import eventually, requests


class Address(BaseModel):
    zip: str = Field(pattern=r"^\d{5}$")


async def test_a_predicate_sees_valid_arguments_and_the_context_and_asks_if_it_raises(serve):
    async def over_limit(amount, ctx):
        return 100 / amount < 100 / ctx.metadata["limit"]

    refund = refunder(needs_approval=over_limit, approval_prompt="Refund {amount} for {order}?")
    model = ScriptedModel({"A": [refunds("10", "500", 0), "done"]})
    async with serve(Agent("A", tools=[refund]), model=model) as client:
        run = await client.start("A", "go", metadata={"limit": 50})
        asked = await requests(run, 2)
        await eventually(lambda: refund.paid)
    assert refund.paid == [10]
    assert [(request.prompt, request.arguments) for request in asked] == [
        ("Refund 500 for o-1?", {"amount": 500, "order": "o-1"}),
        ("Refund 0 for o-1?", {"amount": 0, "order": "o-1"}),
    ]


async def test_an_edit_is_validated_and_merged_and_the_tool_and_the_model_know_of_it(serve):
    seen = []

    @tool(needs_approval=True)
    def refund(amount: int, order: str, ctx: ToolContext) -> str:
        seen.append((amount, order, ctx.approval))
        return "refunded"

    model = ScriptedModel({"A": [call("refund", amount=90, order="o-7"), "done"]})
    async with serve(Agent("A", tools=[refund]), model=model) as client:
        run = await client.start("A", "go")
        [request] = await run.wait()
        for edit, cause in [({"amount": "lots"}, "valid integer"), ({"amuont": 5}, "amuont")]:
            with pytest.raises(Refused, match=cause):
                await run.approve(request.id, arguments=edit)
        assert (await run.pending(), seen) == ([request], [])
        await run.approve(request.id, arguments={"amount": "40"}, by="ana", reason="Half")
        [decision] = (await run.result()).decisions
    assert seen == [(40, "o-7", decision)]
    assert (decision.by, decision.reason, decision.request) == ("ana", "Half", request)
    assert decision.arguments == {"amount": 40, "order": "o-7"}
    assert decision.at >= request.opened_at
    edit = 'A person changed the arguments to {"amount":40,"order":"o-7"}.'
    assert told(model, "A") == [(f"{edit}\n\nrefunded", False)]


async def test_a_model_asks_a_person_with_or_without_choices(serve):
    questions = [
        call("ask_person", question="Which?", choices=["card", "cash"]),
        call("ask_person", question="Why?"),
        call("ask_person", question="Who?"),
    ]
    model = ScriptedModel({"A": [questions, "done"]})
    async with serve(Agent("A", tools=[ask_person]), model=model) as client:
        run = await client.start("A", "go")
        asked = {request.prompt: request for request in await requests(run, 3)}
        assert (asked["Which?"].kind, asked["Which?"].choices) == ("question", ["card", "cash"])
        with pytest.raises(Refused, match="one of: 'card', 'cash'"):
            await run.answer(asked["Which?"].id, "gold")
        with pytest.raises(Refused, match="needs an answer"):
            await run.approve(asked["Why?"].id)
        await run.answer(asked["Which?"].id, "cash")
        await run.answer(asked["Why?"].id, "")
        await run.reject(asked["Who?"].id, "Private")
        await run.result()
    assert told(model, "A") == [
        ("cash", False),
        ("", False),
        ("The request (Who?) was rejected: Private", True),
    ]


async def test_a_tool_suspends_itself_and_runs_from_its_start_once_per_answer(serve):
    starts = []

    @tool(needs_approval=True)
    async def ship(ctx: ToolContext) -> str:
        starts.append(ctx.idempotency_key)
        try:
            address = ctx.ask("Where to?", Address, data={"parcel": 1})
        except Exception:
            return "the suspension was caught"
        async with asyncio.TaskGroup():
            signed = ctx.authorize("Sign in", f"https://carrier.example/?state={len(starts)}")
        return f"{address.zip}, signed by {signed.by}"

    model = ScriptedModel({"A": [call("ship"), "done"]})
    async with serve(Agent("A", tools=[ship]), model=model) as client:
        run = await client.start("A", "go")
        await run.approve((await run.wait())[0].id)
        [where] = await run.wait()
        assert (where.kind, where.data) == ("input", {"parcel": 1})
        assert where.answer_schema == Address.model_json_schema()
        with pytest.raises(Refused, match="does not fit Address: zip: String should match"):
            await run.answer(where.id, {"zip": "x"})
        assert await run.pending() == [where]
        await run.answer(where.id, Address(zip="12345"))
        [sign] = await run.wait()
        assert (sign.kind, sign.url) == ("authorization", "https://carrier.example/?state=2")
        await run.approve(sign.id, by="ana")
        result = await run.result()
    assert told(model, "A") == [("12345, signed by ana", False)]
    assert (len(starts), len(set(starts)), result.usage.tool_calls) == (3, 1, 1)


async def test_handoffs_and_delegates_wait_for_a_yes_and_cannot_be_walked_around(serve):
    vault = Agent("Vault", startable=False)
    guarded = [vault.handoff(needs_approval=True), vault.delegate(needs_approval=True)]
    model = ScriptedModel(
        {
            "A": [call("Vault", input="all"), call("handoff_to_Vault"), call("handoff_to_Vault")],
            "Vault": [lambda request: f"Got {request.messages[0].text}"],
        }
    )
    async with serve(Agent("A", subagents=guarded), model=model) as client:
        with pytest.raises(RunFailed, match="Vault cannot be started directly"):
            await (await client.start("Vault", "go")).result()
        run = await client.start("A", "go")
        [delegate] = await run.wait()
        assert [request.agent for request in model.requests] == ["A"]
        await run.approve(delegate.id, arguments={"input": "half"})
        await run.reject((await run.wait())[0].id, "Not yet")
        await run.approve((await run.wait())[0].id)
        assert (await run.result()).last_agent == "Vault"
    assert [request.agent for request in model.requests] == ["A", "Vault", "A", "A", "Vault"]
    (answer, _), (refusal, _) = told(model, "A")
    assert answer.endswith("Got half") and refusal.endswith("was rejected: Not yet")


async def test_an_edit_that_brings_in_another_guarded_agent_is_asked_about_again(serve):
    team = [
        Agent(name).delegate(needs_approval=True, approval_prompt=f"Use {name}?")
        for name in ("Clerk", "Vault")
    ]
    model = ScriptedModel({"A": [call("task", agent="Clerk", prompt="go"), "ok"], "Vault": ["ok"]})
    async with serve(Agent("A", team=team), model=model) as client:
        run = await client.start("A", "go")
        await run.approve((await run.wait())[0].id, arguments={"agent": "Vault"})
        [again] = await run.wait()
        assert (again.prompt, len(model.requests)) == ("Use Vault?", 1)
        await run.approve(again.id)
        assert [task.executor for task in (await run.result()).tasks] == ["Vault"]


async def test_always_for_one_member_of_a_team_covers_no_other(serve):
    team = [Agent(name).delegate(needs_approval=True) for name in ("Clerk", "Vault")]
    tasks = [call("task", agent=name, prompt="go") for name in ("Clerk", "Clerk", "Vault")]
    model = ScriptedModel({"A": [tasks], "Clerk": ["ok"]})
    async with serve(Agent("A", team=team), model=model) as client:
        run = await client.start("A", "go")
        first, _, vault = await run.wait()
        await run.approve(first.id, always=True)
        assert await run.pending() == [vault]


async def test_passing_a_task_on_to_a_guarded_agent_needs_its_yes(serve):
    vault = Agent("Vault", startable=False).delegate(needs_approval=True)
    model = ScriptedModel({"A": [call("handoff_to_Clerk", input="go", return_to_agent="Vault")]})
    agent = Agent("A", subagents=[Agent("Clerk").bidirectional, vault])
    async with serve(agent, model=model) as client:
        [request] = await (await client.start("A", "go")).wait()
    assert (request.prompt, request.allow_always) == ("Let A call Vault?", False)


async def test_a_request_that_expires_is_rejected_and_the_others_wait_on(serve):
    refund = refunder(approval_expires_in=0.2)
    later = refunder(name="later", approval_expires_in=timedelta(days=30))
    never = refunder(name="never")
    calls = [call("later", amount=2), call("never", amount=3), *refunds(1)]
    model = ScriptedModel({"A": [calls, "done"]})
    async with serve(Agent("A", tools=[refund, later, never]), model=model) as client:
        run = await client.start("A", "go")

        async def decisions():
            return (await run.status()).decisions

        [expired] = await eventually(decisions)
        with pytest.raises(Refused, match="has expired"):
            await run.approve(expired.request.id)
        asked = by_amount(await run.pending())
        assert asked[2].expires_at - asked[2].opened_at == timedelta(days=30)
        assert asked[3].expires_at is None
        await asyncio.gather(*(run.approve(request.id) for request in asked.values()))
        await run.result()
    assert (expired.ok, expired.how, refund.paid, later.paid) == (False, "expired", [], [2])
    assert "did not run. The request to approve it expired" in told(model, "A")[2][0]


async def test_a_tool_that_has_come_to_need_a_yes_asks_though_its_call_was_planned_before(serve):
    def deployed(needs_approval):
        @tool(needs_approval=needs_approval)
        def refund(ctx: ToolContext) -> str:
            return f"refunded {ctx.ask('How much?', int)}"

        return Agent("A", tools=[refund])

    model = ScriptedModel({"A": [call("refund"), "done"]})
    async with serve(deployed(False), model=model) as client:
        run = await client.start("A", "go")
        [request] = await run.wait()
    async with serve(deployed(True), model=model):
        await run.answer(request.id, 5)
        [approval] = await eventually(lambda: run.wait(besides=[request.id]))
        assert approval.kind == "approval"
        await run.approve(approval.id)
        await run.result()
    assert told(model, "A") == [("refunded 5", False)]
