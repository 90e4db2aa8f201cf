"""Before a call runs, its quorum is checked again. Nothing but its own tokens can make one."""

import pytest

from batonpass import Agent, Approvers, RunFailed
from batonpass.client.core.replayer import checkpoint_of
from batonpass.testing import ScriptedModel, call
from batonpass.types.approvers import Vote
from batonpass.types.payloads import pack
from batonpass.types.relatives import RELATIVE_SIGNAL, RelativeSignal
from batonpass.types.requests import Decision
from batonpass.types.start import WORKFLOW, RunInput
from tests.payments import ANA, BO, CY, TWO, approve, clerk, payer, paying
from tests.resets import reset, reset_points
from tests.waiting import eventually, requests

pytestmark = pytest.mark.usefixtures("signing_key")


def with_votes(request, votes):
    """A yes that the root never gave."""
    quorum = request.quorum.model_copy(update={"votes": votes})
    request = request.model_copy(update={"quorum": quorum})
    return Decision(request=request, ok=True, at=request.opened_at, arguments=request.arguments)


def unsigned(request):
    return [Vote(person=each, ok=True, at=request.opened_at) for each in (ANA, BO)]


async def as_relative(client, run, decision):
    lineage = (await checkpoint_of(client, run.id)).origin.lineage
    signal = RelativeSignal(lineage=lineage, decisions=[decision])
    await run.handle.signal(RELATIVE_SIGNAL, pack(signal))


async def start_from(client, id, state):
    start = pack(RunInput(agent=state.agent, checkpoint=state))
    await client.temporal.start_workflow(WORKFLOW, start, id=id, task_queue=client.task_queue)
    return client.get(id)


async def asked_again(run, *earlier):
    known = [each.id for each in earlier]
    [request] = await run.wait(besides=known)
    assert request.quorum.yes == []
    return request


@pytest.mark.parametrize("fault", ["unsigned", "one twice", "another call's", "edited"])
async def test_a_relatives_signal_approves_nothing(serve, fault):
    pay = payer()
    async with serve(clerk(pay), model=paying(5, 5)) as client:
        run = await client.start("Clerk", "go")
        request, other = await requests(run, 2)
        theirs = (await approve(run, other, ANA, BO)).decision.votes
        [ana] = (await approve(run, request, ANA)).request.quorum.votes
        votes = {
            "unsigned": unsigned(request),
            "one twice": [ana, ana.model_copy(update={"person": BO})],
        }
        decision = with_votes(request, votes.get(fault, theirs))
        if fault == "edited":
            decision.arguments = {"amount": "900", "memo": ""}
        await as_relative(client, run, decision)
        again = await asked_again(run, request)
        await eventually(lambda: pay.paid)
    assert "do not satisfy today's approvers" in again.prompt and len(pay.paid) == 1


@pytest.mark.parametrize("fault", [None, "run", "lineage", "step", "arguments", "user"])
async def test_real_votes_in_a_checkpoint_fit_only_their_own_call(serve, run_id, fault):
    pay = payer()
    async with serve(clerk(pay), model=paying(5)) as client:
        run = await client.start("Clerk", "go", id=run_id, user="cy")
        [request] = await run.wait()
        state = await checkpoint_of(client, run.id)
        decision = (await approve(run, request, ANA, BO)).decision
        await run.result()

        [step] = state.steps
        step.ask, step.decisions, state.approvals.open = None, [decision], {}
        if fault == "lineage":
            state.origin.lineage = "another"
        elif fault == "step":
            step.id = "9.9"
        elif fault == "user":
            state.origin.user = None
        elif fault == "arguments":
            step.arguments = decision.arguments = {"amount": "900", "memo": ""}
        copy = await start_from(client, run_id + "-copy" * (fault == "run"), state)
        pending = await copy.wait()
    # Unchanged, it is the call that they approved, with the same idempotency key.
    assert (len(pending), len(pay.paid)) == ((1, 1) if fault else (0, 2))


@pytest.mark.parametrize("kind", ["handoff", "delegate"])
@pytest.mark.parametrize("through", ["signal", "checkpoint"])
async def test_a_binding_is_checked_again_too(serve, run_id, kind, through):
    binding = getattr(Agent("Treasury"), kind)(approvers=TWO, tool_name="ask")
    model = ScriptedModel({"Clerk": [call("ask", input="pay"), "done"], "Treasury": ["paid"]})
    async with serve(Agent("Clerk", subagents=[binding]), model=model) as client:
        run = await client.start("Clerk", "go")
        [request] = await run.wait()
        if through == "signal":
            await as_relative(client, run, with_votes(request, unsigned(request)))
            await asked_again(run, request)
        else:
            state = await checkpoint_of(client, run.id)
            state.steps[0].ask, state.approvals.open = None, {}
            state.profile = state.profile.model_copy(update={"binding_approvers": False})
            await asked_again(await start_from(client, run_id, state))
    assert [each.agent for each in model.requests] == ["Clerk"]


@pytest.mark.parametrize("before", [None, Approvers(groups=["finance"])], ids=["none", "one"])
async def test_a_deploy_that_asks_for_more_people_holds_for_an_open_request(serve, before):
    async with serve(clerk(payer(before)), model=paying(5)) as client:
        run = await client.start("Clerk", "go")
        [request] = await run.wait()
    pay = payer()
    async with serve(clerk(pay), model=paying(5)) as client:
        run = client.get(run.id)
        assert (await approve(run, request, ANA)).decision.ok
        await approve(run, await asked_again(run, request), BO, CY)
        await run.result()
    assert pay.paid == [(5, ["bo", "cy"])]


async def test_an_approved_task_that_is_still_queued_is_held_to_todays_approvers(serve):
    def lead(approvers):
        team = [clerk(payer()), Agent("B").delegate(approvers=approvers)]
        return Agent("Lead", team=team, planner=True)

    tasks = [
        {"id": "a", "agent": "Clerk", "prompt": "go"},
        {"id": "b", "agent": "B", "prompt": "go", "depends_on": ["a"]},
    ]
    turns = {"Lead": [call("plan", tasks=tasks), "done"], "Clerk": [call("pay", amount=5), "a"]}
    model = ScriptedModel(turns | {"B": ["b"]})
    async with serve(lead(Approvers(groups=["finance"])), model=model) as client:
        run = await client.start("Lead", "go")
        [plan] = await run.wait()
        await approve(run, plan, ANA)
        [payment] = await run.wait(besides=[plan.id])
    async with serve(lead(TWO), model=model) as client:
        run = client.get(run.id)
        await approve(run, payment, ANA, BO)
        task = await asked_again(run, payment)
        assert "B" not in [each.agent for each in model.requests]
        await approve(run, task, ANA, BO)
        assert [each.status for each in (await run.result()).tasks] == ["done", "done"]


async def test_votes_under_a_key_that_was_taken_away_no_longer_count(serve, monkeypatch):
    pay = payer()
    async with serve(clerk(pay), model=paying(5)) as client:
        run = await client.start("Clerk", "go")
        [request] = await run.wait()
        await approve(run, request, ANA)
        monkeypatch.setenv("BATONPASS_SIGNING_KEY", "n" * 40)
        await approve(run, request, BO)
        await asked_again(run, request)
    assert not pay.paid


async def test_a_reset_and_a_fork_start_with_no_votes(serve):
    pay = payer()
    async with serve(clerk(pay), model=paying(5)) as client:
        run = await client.start("Clerk", "go")
        [request] = await run.wait()
        await approve(run, request, ANA)
        point = (await reset_points(client, run.id))[-1]
        votes = (await approve(run, request, BO)).decision.votes
        await run.result()
        fork = await run.fork(1)
        await reset(client, point)
        for copy in (fork, run):
            [again] = await requests(copy, 1)
            if again.id == request.id:
                again = await asked_again(copy, request)
            await as_relative(client, copy, with_votes(again, votes))
            await asked_again(copy, request, again)
    assert len(pay.paid) == 1


async def test_an_approvers_function_that_fails_before_the_call_keeps_the_approval(serve):
    tiers = [TWO]
    pay = payer(lambda: tiers[0])
    async with serve(clerk(pay), model=paying(5)) as client:
        run = await client.start("Clerk", "go")
        [request] = await run.wait()
        tiers.clear()
        await approve(run, request, ANA, BO)
        with pytest.raises(RunFailed, match="approvers function of pay failed"):
            await run.result()
        tiers.append(TWO)
        await (await run.retry()).result()
    assert pay.paid == [(5, ["ana", "bo"])]
