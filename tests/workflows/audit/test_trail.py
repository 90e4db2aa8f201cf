"""What runs write to the audit trail, and that they write it once."""

import asyncio
from contextlib import suppress

import jwt
import pytest

from batonpass import Agent, Approvers, Refused, RunFailed, ToolContext, tool
from batonpass.agents.base_tool import OutcomeUnknown
from batonpass.store import StoreUnavailable
from batonpass.store.audit import AuditTrail
from batonpass.testing import ScriptedModel, call
from tests.payments import ANA, BO, KEY, TWO, approve, clerk, payer, paying
from tests.refunds import chain, chain_script
from tests.resets import reset, reset_points
from tests.store.test_outages import read_only
from tests.trees import count, histories, replay
from tests.waiting import eventually, requests
from tests.workflows.approvals.test_approvers import token

pytestmark = pytest.mark.usefixtures("signing_key")

ASKED, BY_ANA, BY_BO = ("request", None, []), ("vote", None, ["ana"]), ("vote", None, ["bo"])
APPROVED, PAID = ("decision", "answered", ["ana", "bo"]), ("outcome", "ok", ["ana", "bo"])
DROPPED = ("decision", "dropped", [])


async def trail(client, run):
    entries = await client.audit(run=run.id, oldest_first=True)
    return [(each.type, each.status, each.people) for each in entries]


async def has_continued(client, run):
    return count(await histories(client, run.id), "workflow_execution_continued_as_new")


@pytest.fixture
def outage(monkeypatch):
    """Writes to the trail fail until this list is cleared. They can also fail "after writing"."""
    is_away, add = [True], AuditTrail.add

    async def unreliable(self, entries):
        if is_away == ["after writing"]:
            await add(self, entries)
        if is_away:
            raise StoreUnavailable("The store is away.")
        await add(self, entries)

    monkeypatch.setattr(AuditTrail, "add", unreliable)
    return is_away


async def test_a_call_deep_in_a_tree_has_its_whole_story(serve, monkeypatch, tmp_path):
    monkeypatch.setenv("BATONPASS_ENCRYPTION_KEYS", "A" * 43 + "=")
    model = chain_script(call("pay", amount="5.10"))
    async with serve(chain(payer()), model=model, audit=True) as client:
        run = await client.start("Top", "go", label="acme", user="uma")
        [request] = await run.wait()
        signed = token(request, "oz", groups=["sales"])
        await run.handle.signal(
            "answer", {"id": request.id, "ok": True, "token": signed, "by": "bo"}
        )
        await run.handle.signal("nonsense")
        await run.approve(request.id, person=ANA, reason="Checked")
        await approve(run, request, BO)
        await run.result()
        with pytest.raises(Refused):
            await run.reject(request.id, person=ANA)
        refused, late = ("refusal", None, ["oz"]), ("refusal", None, ["ana"])
        assert await trail(client, run) == [ASKED, refused, BY_ANA, BY_BO, APPROVED, PAID, late]
        entries = await client.audit(label="acme", tool="pay", oldest_first=True)
        await replay(client, await histories(client, run.id))
    assert not any(b"Checked" in file.read_bytes() for file in tmp_path.glob("store.db*"))
    shared = {(e.root_id, e.user, e.agent, e.request_id, e.prompt) for e in entries}
    assert shared == {(run.id, "uma", "Leaf", request.id, request.prompt)}
    asked, refusal, vote, _, decision, outcome, too_late = entries
    assert (asked.text, asked.arguments) == ("2 of group finance", request.arguments)
    assert "oz may not answer" in refusal.text and refusal.verified
    assert (vote.ok, vote.text, vote.groups, vote.verified) == (True, "Checked", ["finance"], True)
    assert jwt.decode(vote.token, KEY, ["HS256"], audience="batonpass")["sub"] == "ana"
    assert decision.ok and decision.verified
    assert (outcome.text, outcome.arguments) == ("paid 5.10", request.arguments)
    assert "already answered" in too_late.text and not too_late.verified


async def test_requests_without_approvers_are_there_however_they_end(serve):
    def policy(request, ctx):
        return request.arguments["amount"] < 2 or None

    async with serve(clerk(payer(None), answerer=policy), model=paying(1, 2), audit=True) as client:
        run = await client.start("Clerk", "go")
        [request] = await run.wait()
        await run.reject(request.id, "Too much", by="ana")
        await run.result()
        entries = await client.audit()
    found = {(e.type, e.status, e.ok, *e.people) for e in entries if e.type != "request"}
    assert len(entries) == 5 and not any(each.verified for each in entries)
    assert found == {
        ("decision", "answerer", True, "Clerk"),
        ("outcome", "ok", None, "Clerk"),
        ("decision", "answered", False, "ana"),
    }


async def test_an_edit_and_an_escalation_are_there(serve):
    fields = {"escalate_after": 0.01, "escalation_people": ["dee"]}
    pay = payer(Approvers(groups=["finance"], **fields))
    async with serve(clerk(pay), model=paying(5), audit=True) as client:
        run = await client.start("Clerk", "go")
        [request] = await run.wait()

        async def has_escalated():
            return len(await client.audit()) == 2

        await eventually(has_escalated)
        await run.approve(request.id, arguments={"amount": "4"}, person=ANA)
        await run.result()
        _, escalation, *edited = await client.audit(oldest_first=True)
    assert (escalation.type, escalation.text) == ("escalation", "1 of group finance or dee")
    found = [(each.type, each.arguments["amount"]) for each in edited]
    assert found == [("vote", "4"), ("decision", "4"), ("outcome", "4")]


@pytest.mark.parametrize(
    ("error", "on_error", "status"),
    [
        (RuntimeError("down"), "ask", "error"),
        (RuntimeError("down"), "fail", "failed"),
        (OutcomeUnknown("down"), "ask", "unknown"),
    ],
)
async def test_each_start_of_a_call_has_its_outcome(serve, error, on_error, status):
    pay = payer(None, on_error=on_error)
    pay.errors.append(error)
    async with serve(clerk(pay), model=paying(5), audit=True) as client:
        run = await client.start("Clerk", "go")
        [request] = await run.wait()
        await run.approve(request.id, by="ana")
        if again := await run.wait(besides=[request.id]):
            await run.answer(again[0].id, "run again" if again[0].choices else None, by="bo")
        else:
            await run.retry()
        await run.result()
        second, first = (each for each in await client.audit() if each.type == "outcome")
    assert (first.status, first.people, second.status) == (status, ["ana"], "ok")
    assert "down" in first.text and second.people == ["bo" if again else "ana"]


async def test_a_call_that_a_cancel_cuts_off_is_unknown_once(serve):
    started = asyncio.Event()

    @tool(needs_approval=True)
    async def pay(amount: int) -> None:
        started.set()
        await asyncio.Event().wait()

    async with serve(clerk(pay), model=paying(5), audit=True) as client:
        run = await client.start("Clerk", "go")
        [request] = await run.wait()
        await run.approve(request.id)
        await started.wait()
        await run.cancel()
        with pytest.raises(RunFailed):
            await run.result()
        before = await trail(client, run)
        await run.retry()
        [unknown] = await run.wait()
        await run.answer(unknown.id, "happened")
        await run.result()
        answered = [ASKED, ("decision", "answered", [])]
        assert before == [*answered, ("outcome", "unknown", [])]
        assert await trail(client, run) == [*before, *answered]


async def test_an_outside_job_is_unknown_if_cut_off_and_its_delivery_is_the_outcome(serve):
    @tool(needs_approval=True)
    def pay(amount: int, ctx: ToolContext):
        return ctx.defer("transfer")

    async with serve(clerk(pay), model=paying(5), audit=True) as client:
        run = await client.start("Clerk", "go")
        [request] = await run.wait()
        await run.approve(request.id)

        async def has_job():
            return (await run.status()).deferred

        await eventually(has_job)
        await run.cancel()
        with pytest.raises(RunFailed):
            await run.result()
        await run.retry()
        await run.deliver("transfer", "settled")
        await run.result()
        delivered, cut_off = await client.audit(limit=2)
    assert (cut_off.status, delivered.status, delivered.text) == ("unknown", "ok", "settled")


async def test_a_job_that_expires_is_unknown_and_not_an_error(serve):
    @tool(approvers=TWO)
    def pay(amount: int, ctx: ToolContext):
        return ctx.defer("transfer", expires_in=0.01)

    async with serve(clerk(pay), model=paying(5), audit=True) as client:
        run = await client.start("Clerk", "go")
        await approve(run, (await run.wait())[0], ANA, BO)
        await run.result()
        outcomes = [("outcome", status, ["ana", "bo"]) for status in ("deferred", "unknown")]
        assert await trail(client, run) == [ASKED, BY_ANA, BY_BO, APPROVED, *outcomes]


@pytest.mark.parametrize("status", ["ok", "error", "stopped"])
async def test_an_outcome_belongs_to_the_approval_if_the_tool_asks_a_question(serve, status):
    @tool(needs_approval=True)
    def pay(amount: int, ctx: ToolContext):
        return ctx.ask("Which account?")

    async with serve(clerk(pay), model=paying(5), audit=True) as client:
        run = await client.start("Clerk", "go")
        [approval] = await run.wait()
        await run.approve(approval.id, by="ana")
        [question] = await run.wait(besides=[approval.id])
        if status == "ok":
            await run.answer(question.id, "Savings", by="uma")
        else:
            await (run.reject(question.id) if status == "error" else run.cancel())
        with suppress(RunFailed):
            await run.result()
        [outcome] = [each for each in await client.audit() if each.type == "outcome"]
    assert (outcome.status, outcome.request_id, outcome.people) == (status, approval.id, ["ana"])


async def test_an_approved_delegation_has_an_outcome(serve):
    agent = Agent("Clerk", subagents=[Agent("Treasury").delegate(needs_approval=True)])
    model = ScriptedModel({"Clerk": [call("Treasury", input="pay"), "done"], "Treasury": ["paid"]})
    async with serve(agent, model=model, audit=True) as client:
        run = await client.start("Clerk", "go")
        [request] = await run.wait()
        await run.approve(request.id, by="ana")
        await run.result()
        [outcome] = await client.audit(limit=1)
    assert (outcome.type, outcome.tool, outcome.text) == ("outcome", "Treasury", "paid")


async def test_nothing_is_doubled_by_a_retry_continuing_as_new_or_a_repeated_write(serve, outage):
    outage[:] = ["after writing"]
    options = {"model": chain_script(call("pay", amount=5)), "max_history_events": 20}
    async with serve(chain(payer()), audit=True, **options) as client:
        run = await client.start("Top", "go")
        [request] = await run.wait()
        await approve(run, request, ANA)
        await eventually(lambda: has_continued(client, run))
        outage.clear()
        await run.cancel()
        with pytest.raises(RunFailed):
            await run.result()
        await run.retry()
        await run.wait()
        await approve(run, request, BO)
        await run.result()
        assert await trail(client, run) == [ASKED, BY_ANA, DROPPED, BY_BO, APPROVED, PAID]


async def test_a_fork_and_a_reset_add_only_what_is_new(serve):
    async with serve(clerk(payer()), model=paying(5), audit=True) as client:
        run = await client.start("Clerk", "go")
        [request] = await run.wait()
        await approve(run, request, ANA)
        point = (await reset_points(client, run.id))[-1]
        await approve(run, request, BO)
        await run.result()
        original = await client.audit(oldest_first=True)
        fork = await run.fork(1)
        was_reset = await reset(client, point)
        for copy in (fork, run):
            await eventually(lambda copy=copy: _asks_anew(copy, request))
            [again] = await requests(copy, 1)
            await approve(copy, again, ANA, BO)
            await copy.result()
        whole = [ASKED, BY_ANA, BY_BO, APPROVED, PAID]
        assert await trail(client, fork) == whole
        # The reset delivers the later answers again, and the run refuses them.
        assert [each for each in await trail(client, run) if each[0] != "refusal"] == whole * 2
        assert await client.audit(oldest_first=True, limit=5) == original
        await replay(client, await histories(client, run.id, was_reset))


async def _asks_anew(run, request):
    return any(each.id != request.id for each in await run.pending())


async def test_an_outage_holds_up_only_the_end_of_the_run(serve, postgres_url):
    pay, model = (
        payer(),
        ScriptedModel(
            {
                "Top": [call("Clerk", input="go"), "finished"],
                "Clerk": [call("pay", amount=5), "done"],
            }
        ),
    )
    agent = Agent("Top", subagents=[clerk(pay).delegate])
    async with serve(agent, model=model, audit=True, store=postgres_url) as client:
        await client.store.check()
        with read_only(postgres_url):
            run = await client.start("Top", "go")
            [request] = await run.wait()
            await approve(run, request, ANA, BO)
            await eventually(lambda: len(model.requests) == 4)
            assert "read-only" in await eventually(lambda: _last_failure(run))
            assert (await run.handle.describe()).close_time is None
        await run.result()
        assert await trail(client, run) == [ASKED, BY_ANA, BY_BO, APPROVED, PAID]
        await replay(client, await histories(client, run.id))


async def _last_failure(run):
    activities = (await run.handle.describe()).raw_description.pending_activities
    return "".join(each.last_failure.message for each in activities)


async def test_a_retry_writes_what_a_terminated_run_had_not(serve, outage):
    async with serve(clerk(payer()), model=paying(5), audit=True) as client:
        run = await client.start("Clerk", "go")
        [request] = await run.wait()
        await approve(run, request, ANA)
        await run.handle.terminate()
        outage.clear()
        await run.retry()
        await run.wait()
        await approve(run, request, BO)
        await run.result()
        assert await trail(client, run) == [ASKED, BY_ANA, BY_BO, APPROVED, PAID]


async def test_it_is_off_by_default_and_takes_in_a_request_that_was_already_open(serve):
    async with serve(clerk(payer()), model=paying(5)) as client:
        off, run = [await client.start("Clerk", "go") for _ in range(2)]
        await approve(off, (await off.wait())[0], ANA, BO)
        await off.result()
        [request] = await run.wait()
        await approve(run, request, ANA)
        assert await client.audit() == []
    async with serve(clerk(payer()), model=paying(5), audit=True) as client:
        run = client.get(run.id)
        await approve(run, request, BO)
        await run.result()
        assert await trail(client, run) == [ASKED, BY_ANA, BY_BO, APPROVED, PAID]


async def test_a_background_task_is_cancelled_while_its_approved_job_is_out(serve):
    @tool(approvers=TWO)
    def pay(amount: int, ctx: ToolContext):
        return ctx.defer("transfer", expires_in=3600)

    lines = [call("Clerk", input="go"), "Asked.", call("cancel_task", task_id="task-1"), "Stopped."]
    model = ScriptedModel({"Chat": lines, "Clerk": [call("pay", amount=5)]})
    chat = Agent("Chat", subagents=[clerk(pay).delegate(background=True)])
    async with serve(chat, model=model, audit=True) as client:
        run = await client.start("Chat", "go")
        [request] = await requests(run, 1)
        await approve(run, request, ANA, BO)

        async def has_job():
            has_answered = (await run.status()).output == "Asked."
            return has_answered and (await client.get(request.run_id).status()).deferred

        await eventually(has_job)
        await run.send("Never mind")
        assert [task.status for task in (await run.result()).tasks] == ["cancelled"]
        outcomes = [("outcome", status, ["ana", "bo"]) for status in ("deferred", "unknown")]
        assert await trail(client, run) == [ASKED, BY_ANA, BY_BO, APPROVED, *outcomes]
