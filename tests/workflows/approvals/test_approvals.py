"""Answering at the root, for the whole tree."""

import asyncio

import pytest

from batonpass import Agent, Answer, ModelError, Refused, RunFailed, tool
from batonpass.testing import ScriptedModel, call
from tests.refunds import by_amount, chain, chain_script, refunder, refunds, told
from tests.trees import count, histories
from tests.waiting import eventually, requests


async def test_three_requests_from_depth_three_are_answered_in_any_order_and_once(serve):
    refund = refunder()
    model = chain_script(refunds(1, 2, 3))
    async with serve(chain(refund), model=model) as client:
        run = await client.start("Top", "go")
        asked = by_amount(await requests(run, 3))
        assert [request.path for request in asked.values()] == [["Top", "Middle", "Leaf"]] * 3
        assert not (await run.handle.describe()).raw_description.pending_activities

        await run.approve(asked[3].id, by="ana")
        await eventually(lambda: refund.paid == [3])
        with pytest.raises(Refused, match=r"already answered by ana \(yes\)"):
            await run.reject(asked[3].id)
        await client.get(asked[1].run_id).reject(asked[1].id, "Out of policy", by="bo")
        with pytest.raises(Refused, match=r"already answered by bo \(no\)"):
            await run.approve(asked[1].id)
        with pytest.raises(Refused, match="no such request"):
            await run.approve("nope")
        await run.approve(asked[2].id, arguments={"amount": 20}, by="cy")
        result = await run.result()
    assert refund.paid == [3, 20]
    assert [(d.by, d.ok, d.arguments["amount"]) for d in result.decisions] == [
        ("ana", True, 3),
        ("bo", False, 1),
        ("cy", True, 20),
    ]
    (rejected, is_error), (edited, _), approved = told(model, "Leaf")
    assert is_error and rejected.endswith("was rejected: Out of policy")
    assert edited.endswith("refunded 20") and approved == ("refunded 3", False)


async def test_of_many_answers_at_once_exactly_one_counts(serve):
    refund = refunder()
    model = ScriptedModel({"A": [refunds(1), "done"]})
    async with serve(Agent("A", tools=[refund]), model=model) as client:
        run = await client.start("A", "go")
        [request] = await run.wait()
        answers = (run.approve(request.id, arguments={"amount": n}, by=f"p{n}") for n in range(8))
        replies = await asyncio.gather(*answers, return_exceptions=True)
        [decision] = (await run.result()).decisions
    [receipt] = [reply for reply in replies if not isinstance(reply, Refused)]
    assert receipt.decision == decision
    assert refund.paid == [decision.arguments["amount"]]
    assert sum(f"already answered by {decision.by}" in str(reply) for reply in replies) == 7


async def test_a_turns_requests_appear_together_and_can_all_be_answered_at_once(serve):
    refund = refunder()
    async with serve(chain(refund), model=chain_script(refunds(*range(15)))) as client:
        run = await client.start("Top", "go")
        asked = await run.wait()
        assert [request.arguments["amount"] for request in asked] == list(range(15))
        await asyncio.gather(*(run.reject(request.id) for request in asked))
        assert len((await run.result()).decisions) == 15


async def test_an_edit_that_came_first_is_not_overtaken_while_it_is_checked(serve):
    refund = refunder()
    agent, model = Agent("A", tools=[refund]), ScriptedModel({"A": [refunds(100, 2), "done"]})
    async with serve(agent, model=model) as client:
        run = await client.start("A", "go")
        asked = by_amount(await requests(run, 2))
    for answer in [
        {"id": asked[100].id, "ok": True, "arguments": {"amount": "x"}},
        {"id": asked[100].id, "ok": True, "arguments": {"amount": 1}},
        {"id": asked[100].id, "ok": True},
        {"id": asked[2].id, "ok": True, "always": True},
    ]:
        await run.handle.signal("answer", answer)
    async with serve(agent, model=model):
        await run.result()
    assert sorted(refund.paid) == [1, 2]


@pytest.mark.parametrize("ok", [True, False])
async def test_always_covers_that_tool_in_the_whole_tree_and_nothing_else(serve, ok):
    refund, namesake, go_on = refunder(), refunder(), asyncio.Event()

    async def slow(request):
        await go_on.wait()
        return refunds(4)

    children = [Agent(name, tools=[refund]) for name in ("Waiting", "Running", "Later")]
    top = Agent("Top", tools=[refund], subagents=[*children, Agent("Other", tools=[namesake])])
    first = [call(name, input="go") for name in ("Waiting", "Running", "Other")]
    model = ScriptedModel(
        {
            "Top": [[*refunds(1, 2), *first], call("Later", input="go"), "done"],
            "Waiting": [refunds(3), "done"],
            "Running": [slow, "done"],
            "Later": [refunds(5), "done"],
            "Other": [refunds(6), "done"],
        }
    )
    async with serve(top, model=model) as client:
        run = await client.start("Top", "go")
        asked = by_amount(await requests(run, 4))
        decide = run.approve if ok else run.reject
        await decide(asked[3].id, always=True, by="ana", reason="Policy")
        assert await run.pending() == [asked[6]]
        go_on.set()
        await run.reject(asked[6].id)
        result = await run.result()
        assert len(await (await client.start("Later", "another run")).wait()) == 1
    assert (sorted(refund.paid), namesake.paid) == ([1, 2, 3, 4, 5] if ok else [], [])
    followed = [(d.ok, d.by, d.reason) for d in result.decisions if d.how == "always"]
    assert followed == [(ok, "ana", "Policy")] * 4


async def test_always_lasts_through_continue_as_new_and_retry(serve):
    refund, outages = refunder(), [ModelError("down")]
    script = [*refunds(1, 2, 3), lambda _: outages.pop() if outages else refunds(4), "done"]
    agent, model = Agent("A", tools=[refund]), ScriptedModel({"A": script})
    async with serve(agent, model=model, max_history_events=40) as client:
        run = await client.start("A", "go")
        await run.approve((await run.wait())[0].id, always=True)
        with pytest.raises(RunFailed, match="down"):
            await run.result()
        assert count(await histories(client, run.id), "workflow_execution_continued_as_new")
        await run.retry()
        assert await run.wait() == []
    assert refund.paid == [1, 2, 3, 4]


async def test_a_root_whose_only_work_is_to_follow_always_still_continues_as_new(serve):
    refund, other = refunder(), refunder(name="other")
    top = Agent("Top", subagents=[Agent("Leaf", tools=[refund, other]).delegate])
    script = [*refunds(1, 2, 3, 4), call("other", amount=5)]
    model = ScriptedModel({"Top": [call("Leaf", input="go")], "Leaf": script})
    async with serve(top, model=model, max_history_events=30) as client:
        run = await client.start("Top", "go")
        [first] = await run.wait()
        await run.approve(first.id, always=True)
        await run.wait(besides=[first.id])

        async def is_short():
            return (await run.handle.describe()).history_length < 30

        await eventually(is_short)
    assert refund.paid == [1, 2, 3, 4]


async def test_a_tool_can_forbid_always(serve):
    refund = refunder(allow_always=False)
    model = ScriptedModel({"A": [refunds(1), "done"]})
    async with serve(Agent("A", tools=[refund]), model=model) as client:
        run = await client.start("A", "go")
        [request] = await run.wait()
        with pytest.raises(Refused, match='"always" is not allowed'):
            await run.approve(request.id, always=True)
        assert (await run.pending(), request.allow_always) == ([request], False)


async def test_requests_keep_their_ids_while_the_tree_continues_as_new(serve):
    refund = refunder()
    async with serve(
        chain(refund), model=chain_script(refunds(1, 2)), max_history_events=40
    ) as client:
        run = await client.start("Top", "go")
        asked = await requests(run, 2)
        for number, request in enumerate(asked):
            execution = (await run.handle.describe()).run_id
            while (await run.handle.describe()).run_id == execution:
                with pytest.raises(Refused, match="no such request"):
                    await run.approve("to fill its history")
            assert await run.pending() == asked[number:]
            await run.approve(request.id)
        assert len((await run.result()).decisions) == 2
    assert sorted(refund.paid) == [1, 2]


async def test_the_nearest_answerer_is_asked_first_and_people_get_what_is_left(serve):
    consulted = []

    def near(request, ctx):
        amount = request.arguments["amount"]
        consulted.append(("Middle", amount, ctx.agent))
        if amount == 3:
            raise RuntimeError("no idea")
        unusable = {
            5: "yes",
            6: Answer(ok=True, arguments={"amount": "x"}),
            7: Answer(ok=True, always=True),
        }
        return True if amount == 1 else unusable.get(amount)

    async def far(request, ctx):
        amount = request.arguments["amount"]
        consulted.append(("Top", amount, ctx.agent))
        edit = Answer(ok=True, arguments={"amount": 30})
        return {2: Answer(ok=False, reason="Too much"), 3: edit}.get(amount)

    refund, model = refunder(), chain_script(refunds(*range(1, 8)))
    top = chain(refund, Top={"answerer": far}, Middle={"answerer": near})
    async with serve(top, model=model) as client:
        run = await client.start("Top", "go")
        asked = by_amount(await requests(run, 4))
        assert sorted(asked) == [4, 5, 6, 7]
        await run.reject(asked[4].id, always=True)
        result = await run.result()
    assert sorted(refund.paid) == [1, 30]
    assert [who for who, amount, _ in consulted if amount in (1, 4)].count("Top") == 1
    assert consulted.index(("Middle", 4, "Leaf")) < consulted.index(("Top", 4, "Leaf"))
    answered = {d.arguments["amount"]: d.by for d in result.decisions if d.how == "answerer"}
    assert answered == {1: "Middle", 2: "Top", 30: "Top"}


async def test_an_answerer_has_no_say_outside_its_subtree(serve):
    refund = refunder()
    lax, other = Agent("Lax", tools=[refund], answerer=lambda *_: True), Agent("B", tools=[refund])
    model = ScriptedModel(
        {
            "A": [call("Lax", input="go"), [call("B", input="go"), *refunds(3)]],
            "Lax": [refunds(1), "done"],
            "B": [refunds(2)],
        }
    )
    async with serve(Agent("A", tools=[refund], subagents=[lax, other]), model=model) as client:
        asked = await requests(await client.start("A", "go"), 2)
    assert (sorted(by_amount(asked)), refund.paid) == ([2, 3], [1])


async def test_an_answerer_that_always_says_yes_cannot_run_a_failing_tool_for_ever(serve):
    attempts = []

    @tool(on_error="ask")
    async def pay() -> str:
        attempts.append(1)
        raise ConnectionError("the bank is down")

    agent = Agent("A", tools=[pay], answerer=lambda request, ctx: True)
    async with serve(agent, model=ScriptedModel({"A": [call("pay")]})) as client:
        [request] = await (await client.start("A", "go")).wait(timeout=20)
    assert (request.kind, len(attempts)) == ("error", 6)


async def test_an_answerer_is_not_waited_for_once_its_request_has_gone(serve):
    thinking = asyncio.Event()

    async def ponder(request, ctx):
        thinking.set()
        await asyncio.Event().wait()

    agent = Agent("A", tools=[refunder()], answerer=ponder)
    async with serve(agent, model=ScriptedModel({"A": [refunds(1)]})) as client:
        run = await client.start("A", "go")
        await thinking.wait()
        assert await run.pending() == []
        await run.close()
        assert [decision.how for decision in (await run.result()).decisions] == ["dropped"]
        assert count(await histories(client, run.id), "activity_task_cancel_requested") == 1


@pytest.mark.parametrize(
    ("how", "whom"),
    [
        ("cancel", "Top"),
        ("cancel", "Leaf"),
        ("interrupt", "Top"),
        ("interrupt", "Leaf"),
        ("terminate", "Top"),
        ("terminate", "Middle"),
    ],
)
async def test_a_stopped_agents_requests_leave_the_inbox_and_no_others(serve, run_id, how, whom):
    refund = refunder()
    top = chain(refund, Top={"tools": [refund]})
    model = chain_script(refunds(1, 2))
    model.scripts["Top"][0] = [call("Middle", input="go"), *refunds(3)]
    async with serve(top, model=model) as client:
        run = await client.start("Top", "go", id=run_id, label=run_id)
        asked = by_amount(await requests(run, 3))
        below = {"Top": "", "Middle": "/1-Middle", "Leaf": "/1-Middle/1-Leaf"}
        agent = client.get(run_id + below[whom])
        await getattr(agent.handle if how == "terminate" else agent, how)()

        left = [] if whom == "Top" else [asked[3]]
        assert await requests(run, len(left)) == left
        assert asked[1] not in await client.pending(label=run_id)
        with pytest.raises(Refused, match=r"withdrawn|has ended"):
            await run.approve(asked[1].id)
    assert refund.paid == []


async def test_a_failed_agents_request_leaves_the_inbox_and_a_retry_asks_again(serve):
    refund, asking, outages = refunder(), asyncio.Event(), [OSError("down")]

    @tool(on_error="fail")
    async def check() -> str:
        await asking.wait()
        if outages:
            raise outages.pop()
        return "fine"

    leaf = Agent("Leaf", tools=[refund, check])
    model = ScriptedModel(
        {"A": [call("Leaf", input="go"), "done"], "Leaf": [[*refunds(1), call("check")], "done"]}
    )
    async with serve(
        Agent("A", subagents=[leaf.delegate(fail_parent=True)]), model=model
    ) as client:
        run = await client.start("A", "go")
        [request] = await run.wait()
        asking.set()
        with pytest.raises(RunFailed, match="down"):
            await run.result()
        assert await run.pending() == await run.handle.query("pending") == []
        await run.retry()
        assert [again.id for again in await run.wait()] == [request.id]
        await run.approve(request.id)
        result = await run.result()
    assert ([d.how for d in result.decisions], refund.paid) == (["dropped", "answered"], [1])
