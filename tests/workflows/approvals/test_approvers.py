"""Requests that only some people may answer, and that several of them must."""

import asyncio
from decimal import Decimal

import jwt
import pytest

from batonpass import Agent, Answer, Approvers, ConfigError, Person, Refused, RunFailed, tool
from batonpass.agents.base_tool import OutcomeUnknown
from batonpass.client.core.requests import deliver_answer
from batonpass.testing import ScriptedModel, call
from tests.payments import ANA, BO, CY, DIRECTOR, KEY, OUTSIDER, TWO, approve, clerk, payer, paying
from tests.refunds import chain, chain_script, told
from tests.trees import count, histories, replay
from tests.waiting import eventually, requests

pytestmark = pytest.mark.usefixtures("signing_key")


def token(request, sub="ana", key=KEY, **claims):
    """Made as the wire contract says, and with another library than ours."""
    written = {"aud": "batonpass", "sub": sub, "groups": ["finance"], "ok": True}
    written |= {"run": request.root_id, "request": request.id, "tool": request.tool}
    return jwt.encode(written | {"arguments": request.arguments} | claims, key, "HS256")


def by_tier(amount):
    return TWO if amount > 100 else Approvers(groups=["finance"])


async def test_two_different_entitled_people_must_say_yes_at_any_depth(serve):
    pay = payer(Approvers(groups=["finance"], quorum=2, exclude_user=True))
    async with serve(chain(pay), model=chain_script(call("pay", amount=5))) as client:
        run = await client.start("Top", "go", user="cy", label=client.task_queue)
        [request] = await run.wait()
        assert request.quorum.needed == "2 of group finance, but not cy"
        with pytest.raises(Refused, match="oz may not answer this request, which is for group fin"):
            await run.reject(request.id, person=OUTSIDER)
        with pytest.raises(Refused, match="cy is the run's own user"):
            await run.approve(request.id, person=CY)

        receipt = await run.approve(request.id, person=ANA)
        assert receipt.decision is None and receipt.request.arguments == request.arguments
        with pytest.raises(Refused, match="ana has already said yes; it needs 1 more of group"):
            await run.approve(request.id, person=ANA)
        [waiting] = await run.pending()
        assert (waiting.id, waiting.quorum.yes, pay.paid) == (request.id, ["ana"], [])
        assert await eventually(lambda: client.pending(person=BO, label=client.task_queue))
        for person in (ANA, CY, OUTSIDER):
            assert await run.pending(person=person) == []
            assert await client.pending(person=person, label=client.task_queue) == []

        decision = (await run.approve(request.id, person=BO, by="somebody else")).decision
        assert (await run.result()).decisions == [decision]
        events = [event async for event in run.events()]
        await replay(client, await histories(client, run.id))
    assert (decision.ok, decision.by, pay.paid) == (True, "bo", [(5, ["ana", "bo"])])
    votes = [(e.vote.person, e.quorum.needed, e.agent) for e in events if e.type == "vote"]
    assert votes == [(ANA, "1 more of group finance, but not cy", "Leaf"), (BO, "", "Leaf")]
    kinds = [e.type for e in events if e.type in ("request", "vote", "decision")]
    assert kinds == ["request", "vote", "vote", "decision"]
    refused = [(e.by, e.request_id) for e in events if e.type == "ignored"]
    assert refused == [("oz", request.id), ("cy", request.id), ("ana", request.id)]


async def test_an_answer_without_the_right_token_changes_nothing_and_is_recorded(serve):
    pay = payer(Approvers(groups=["finance"]))
    agent = clerk(pay, answerer=lambda request, ctx: True)
    async with serve(agent, model=paying(5, 6)) as client:
        run = await client.start("Clerk", "go")
        request, other = await requests(run, 2)
        wrong = [
            ({"by": "ana"}, "only an answer that is signed"),
            ({"token": token(request), "always": True}, '"always" is not allowed'),
            ({"token": "nonsense"}, "not signed by any key"),
            ({"token": token(request, key="x" * 40)}, "not signed by any key"),
            ({"token": token(other)}, "token of ana is for another request"),
            ({"token": token(request, run="other")}, "another run"),
            ({"token": token(request, tool="other")}, "another tool"),
            ({"token": token(request, aud="other")}, "another audience"),
            ({"token": token(request, ok=False)}, "another verdict"),
            ({"token": token(request), "ok": False}, "another verdict"),
            ({"token": token(request), "arguments": {"amount": 9}}, "other arguments"),
            ({"token": token(request, arguments={"amount": "9"})}, "other arguments"),
            ({"token": token(request, exp=1)}, "has expired"),
            ({"token": token(request, groups="finance")}, "malformed: groups"),
        ]
        for fields, _ in wrong:
            await run.handle.signal("answer", {"id": request.id, "ok": True} | fields)

        async def all_ignored():
            ignored = (await run.status()).ignored
            return ignored if len(ignored) == len(wrong) + 2 else None

        ignored = await eventually(all_ignored)
        assert [(each.name, each.by) for each in ignored[:2]] == [("answerer", "Clerk")] * 2
        for entry, (_, cause) in zip(ignored[2:], wrong, strict=True):
            assert cause in entry.cause and entry.request_id == request.id
        assert await run.pending() == [request, other] and not pay.paid

        for each in (request, other):
            await run.handle.signal("answer", {"id": each.id, "ok": True, "token": token(each)})
        await run.result()
    assert sorted(pay.paid) == [(5, ["ana"]), (6, ["ana"])]


async def test_one_entitled_no_rejects_even_after_that_persons_yes(serve):
    pay, model = payer(), paying(5)
    async with serve(clerk(pay), model=model) as client:
        run = await client.start("Clerk", "go")
        [request] = await run.wait()
        await run.approve(request.id, person=ANA)
        await run.reject(request.id, "Wrong invoice", person=ANA)
        [decision] = (await run.result()).decisions
    assert [vote.ok for vote in decision.votes] == [True, False] and not pay.paid
    assert told(model, "Clerk")[0][0].endswith("was rejected: Wrong invoice")


async def test_people_who_answer_at_once_or_twice_are_each_counted_once(serve):
    pay = payer(Approvers(groups=["finance"], quorum=3))
    async with serve(clerk(pay), model=paying(5)) as client:
        run = await client.start("Clerk", "go")
        [request] = await run.wait()
        answer = Answer(id=request.id, ok=True, key="once")
        first, second = [await deliver_answer(client, run.id, answer, ANA) for _ in range(2)]
        assert first == second and first.request.quorum.yes == ["ana"]
        await asyncio.gather(approve(run, request, BO), approve(run, request, CY))
        await run.result()
    [(_, people)] = pay.paid
    assert sorted(people) == ["ana", "bo", "cy"]


@pytest.mark.parametrize("memo", ["", "long " * 2000], ids=["small", "large"])
async def test_an_edit_starts_the_count_afresh_in_a_new_request(serve, memo):
    pay = payer(approval_prompt="Pay {amount}?")
    async with serve(clerk(pay), model=paying(5, memo=memo)) as client:
        run = await client.start("Clerk", "go")
        [first] = await run.wait()
        await run.approve(first.id, person=ANA)
        await run.approve(first.id, arguments={"amount": Decimal("7.50")}, person=BO)
        [second] = await run.wait(besides=[first.id])
        assert (second.prompt, second.quorum.yes) == ("Pay 7.50?", ["bo"])
        assert len(second.quorum.votes[0].token) < 600
        with pytest.raises(Refused, match="bo edited the arguments"):
            await run.approve(first.id, person=CY)
        await run.approve(second.id, person=ANA)
        await run.result()
    assert pay.paid == [(Decimal("7.50"), ["bo", "ana"])]


async def test_an_edit_is_held_to_the_tier_of_its_own_amount(serve):
    pay = payer(by_tier)
    async with serve(clerk(pay), model=paying(5, 500, 600)) as client:
        run = await client.start("Clerk", "go")
        small, large, same = await requests(run, 3)
        assert (await run.approve(large.id, arguments={"amount": 50}, person=ANA)).decision.ok
        # The same amount in another form is no edit.
        assert (await run.approve(same.id, arguments={"amount": 600}, person=ANA)).request
        await run.approve(same.id, person=BO)
        await run.approve(small.id, arguments={"amount": 5000}, person=ANA)
        [raised] = await run.wait(besides=[small.id])
        assert raised.quorum.needed == "1 more of group finance"
        await run.approve(raised.id, person=BO)
        await run.result()
    assert sorted(pay.paid) == [(50, ["ana"]), (600, ["ana", "bo"]), (5000, ["ana", "bo"])]


@pytest.mark.parametrize("approvers", [lambda: None, lambda amount: 1 / 0])
async def test_a_call_whose_approvers_function_fails_does_not_run(serve, approvers):
    pay, model = payer(approvers), paying(5)
    async with serve(clerk(pay), model=model) as client:
        result = await (await client.start("Clerk", "go")).result()
    assert not pay.paid and not result.decisions
    assert "approvers function of pay failed" in told(model, "Clerk")[0][0]


@pytest.mark.parametrize("error", [OutcomeUnknown("no reply"), RuntimeError("down")], ids=repr)
async def test_running_a_call_again_needs_its_quorum_again(serve, error):
    pay = payer(on_error="ask")
    pay.errors.append(error)
    async with serve(clerk(pay), model=paying(5)) as client:
        run = await client.start("Clerk", "go")
        [first] = await run.wait()
        await approve(run, first, ANA, BO)
        [again] = await run.wait(besides=[first.id])
        assert again.typed_arguments["amount"] == Decimal(5)
        data = "run again" if again.kind == "unknown_outcome" else None
        with pytest.raises(Refused, match="only an answer that is signed"):
            await run.answer(again.id, data)
        await run.answer(again.id, data, person=ANA)
        if data:
            assert (await run.answer(again.id, "happened", person=CY)).decision is None
        assert len(pay.paid) == 1
        await run.answer(again.id, data, person=BO)
        await run.result()
    assert len(pay.paid) == 2


async def test_votes_survive_a_retry_continuing_as_new_and_having_no_worker(serve):
    pay = payer(Approvers(groups=["finance"], quorum=3))
    options = {"model": chain_script(call("pay", amount=5)), "max_history_events": 20}
    async with serve(chain(pay), **options) as client:
        run = await client.start("Top", "go")
        [request] = await run.wait()
        await run.approve(request.id, person=ANA)

        async def has_continued():
            return count(await histories(client, run.id), "workflow_execution_continued_as_new")

        await eventually(has_continued)
        await run.cancel()
        with pytest.raises(RunFailed):
            await run.result()
        await run.retry()
        [again] = await run.wait()
        assert (again.id, again.quorum.yes) == (request.id, ["ana"])
    for person in ("bo", "cy"):
        signed = token(request, person)
        await run.handle.signal("answer", {"id": request.id, "ok": True, "token": signed})
    async with serve(chain(pay), **options) as client:
        await client.get(run.id).result()
    assert pay.paid == [(5, ["ana", "bo", "cy"])]


async def test_an_earlier_always_does_not_cover_a_call_that_has_gained_approvers(serve):
    model = ScriptedModel({"Clerk": [call("pay", amount=1), "ok", call("pay", amount=2), "ok"]})
    async with serve(clerk(payer(None)), model=model) as client:
        run = await client.spawn("Clerk", "go")
        [request] = await run.wait()
        # A request without approvers takes a person's word, and needs no key.
        assert (await run.approve(request.id, always=True, person=OUTSIDER)).decision.by == "oz"
        assert await run.wait() == []
    pay = payer()
    async with serve(clerk(pay), model=model) as client:
        run = client.get(run.id)
        await run.send("again")
        [request] = await requests(run, 1)
        [ignored] = (await run.status()).ignored
    assert (ignored.name, ignored.by, request.allow_always, pay.paid) == ("always", "oz", False, [])


@pytest.mark.parametrize("kind", ["handoff", "delegate", "bidirectional"])
async def test_a_binding_has_approvers_too(serve, kind):
    binding = getattr(Agent("Treasury"), kind)(approvers=TWO, tool_name="ask")
    model = ScriptedModel({"Clerk": [call("ask", input="pay"), "done"], "Treasury": ["paid"]})
    async with serve(Agent("Clerk", subagents=[binding]), model=model) as client:
        run = await client.start("Clerk", "go")
        [request] = await run.wait()
        await run.approve(request.id, arguments={"input": "pay less"}, person=ANA)
        [edited] = await run.wait(besides=[request.id])
        assert [each.agent for each in model.requests] == ["Clerk"]
        await run.approve(edited.id, person=BO)
        await run.result()
        await replay(client, await histories(client, run.id))
    [seen] = [each for each in model.requests if each.agent == "Treasury"]
    assert "pay less" in seen.messages[-1].text


async def test_a_plan_needs_the_approvers_of_each_of_its_members(serve):
    directors = Approvers(groups=["directors"])
    team = [Agent("A").delegate(approvers=TWO), Agent("B").delegate(approvers=directors)]
    tasks = [
        {"id": "a", "agent": "A", "prompt": "go"},
        {"id": "b", "agent": "B", "prompt": "go", "depends_on": ["a"]},
    ]
    model = ScriptedModel({"Lead": [call("plan", tasks=tasks), "done"], "A": ["a"], "B": ["b"]})
    async with serve(Agent("Lead", team=team, planner=True), model=model) as client:
        run = await client.start("Lead", "go")
        [request] = await run.wait()
        receipt = await approve(run, request, ANA, BO)
        assert receipt.request.quorum.needed == "1 more of group directors"
        await approve(run, request, DIRECTOR)
        assert [task.status for task in (await run.result()).tasks] == ["done", "done"]


async def test_a_worker_with_approvers_does_not_start_without_a_key(serve, monkeypatch):
    monkeypatch.delenv("BATONPASS_SIGNING_KEY")
    with pytest.raises(ConfigError, match="BATONPASS_SIGNING_KEY is not set"):
        async with serve(clerk(payer()), model=paying(5)):
            pass


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "name the groups or the people"),
        ({"groups": "finance"}, "valid list"),
        ({"groups": ["finance"], "quorum": 0}, "greater than or equal to 1"),
        ({"people": ["ana", "ana"], "quorum": 2}, "at least as many people"),
        ({"people": ["ana"], "escalate_after": 60}, "goes with escalation_groups"),
        ({"people": ["ana"], "remind_every": 0}, "greater than 0"),
    ],
)
def test_approvers_that_could_never_work_are_refused(fields, cause):
    with pytest.raises(ValueError, match=cause):
        Approvers(**fields)


def test_a_mistake_in_the_option_is_an_error_where_the_tool_is_defined():
    with pytest.raises(ConfigError, match="must be Approvers"):
        tool(approvers=["finance"], name="pay")(lambda: None)
    with pytest.raises(ConfigError, match="uses total"):
        payer(lambda total: TWO)
    with pytest.raises(ValueError, match="at least 1 character"):
        Person(id="")
