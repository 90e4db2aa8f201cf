"""Reminders and escalation, and the hooks that hear of them."""

from datetime import UTC, datetime, timedelta

import pytest

from batonpass import Approvers, Hooks, Refused
from batonpass.types.approvers import Quorum
from batonpass.types.requests import ApprovalsState, OpenRequest, Request
from batonpass.workflows.approvals.rules import ApprovalRules
from batonpass.workflows.approvals.votes import remind
from tests.payments import ANA, BO, DIRECTOR, approve, clerk, payer, paying
from tests.trees import count, histories, replay
from tests.waiting import eventually

pytestmark = pytest.mark.usefixtures("signing_key")

DAY = timedelta(days=1)


class Chat(Hooks):
    def __init__(self):
        self.heard = []

    async def on_request(self, ctx, request):
        return "message-1"

    async def on_vote(self, ctx, request, note):
        self.heard.append(("vote", request.quorum.yes, note))

    async def on_reminder(self, ctx, request, note):
        self.heard.append(("reminder", request.quorum.yes, note))

    async def on_escalation(self, ctx, request, note):
        self.heard.append(("escalation", request.quorum.needed, note))

    async def on_settled(self, ctx, decision, note):
        self.heard.append(("settled", decision.by, note))


def escalating(after):
    fields = {"escalate_after": after, "escalation_groups": ["directors"]}
    return Approvers(groups=["finance"], quorum=2, **fields)


async def test_more_people_may_answer_after_an_escalation_and_not_before(serve):
    pay, chat = payer(lambda amount: escalating(DAY if amount == 1 else 0.1)), Chat()
    async with serve(clerk(pay), model=paying(1, 2), hooks=chat) as client:
        run = await client.start("Clerk", "go")
        await eventually(lambda: chat.heard)
        patient, escalated = await run.pending()
        assert await run.pending(person=DIRECTOR) == [escalated]
        with pytest.raises(Refused, match="dee may not answer"):
            await approve(run, patient, DIRECTOR)
        await approve(run, escalated, DIRECTOR)
        await eventually(lambda: len(chat.heard) == 2)
        await approve(run, escalated, ANA)
        await eventually(lambda: len(chat.heard) == 3)
        await run.reject(patient.id, person=BO)
        await run.result()
        [event] = [each async for each in run.events() if each.type == "escalation"]
    assert (event.request_id, pay.paid) == (escalated.id, [(2, ["dee", "ana"])])
    assert chat.heard == [
        ("escalation", "2 of group finance or group directors", "message-1"),
        ("vote", ["dee"], "message-1"),
        ("settled", "ana", "message-1"),
        ("settled", "bo", "message-1"),
    ]


async def test_reminders_go_on_in_a_new_history_and_write_no_memo(serve):
    pay, chat = payer(Approvers(groups=["finance"], quorum=2, remind_every=0.15)), Chat()
    async with serve(clerk(pay), model=paying(5), hooks=chat, max_history_events=80) as client:
        run = await client.start("Clerk", "go")
        [request] = await run.wait()
        await approve(run, request, ANA)
        await eventually(lambda: chat.heard.count(("reminder", ["ana"], "message-1")) >= 20)
        await approve(run, request, BO)
        await run.result()
        found = await histories(client, run.id)
        await replay(client, found)
    assert len(found) >= 3 and max(len(history.events) for history in found) < 160
    assert count(found, "workflow_properties_modified") == 3
    assert chat.heard[-1] == ("settled", "bo", "message-1") and len(pay.paid) == 1


def waiting(*, notify):
    """Rules with one request that is reminded of daily, and the time at which it opened."""
    now, rules = datetime(2030, 1, 1, tzinfo=UTC), ApprovalRules(ApprovalsState())
    place = {"id": "r", "agent": "A", "path": ["A"], "root_id": "run", "run_id": "run"}
    quorum = Quorum(approvers=[Approvers(groups=["finance"], remind_every=DAY)])
    request = Request(
        kind="approval", prompt="?", tool="pay", arguments={}, opened_at=now, quorum=quorum, **place
    )
    rules.open(OpenRequest(request=request, notify=notify), now)
    return rules, now


def test_a_month_without_a_worker_is_followed_by_one_reminder():
    rules, opened = waiting(notify=True)
    assert rules.next_due == opened + DAY
    remind(rules, opened + 30 * DAY)
    assert rules.state.notifications[0].meanwhile == ["on_reminder"]
    assert rules.next_due == opened + 31 * DAY


def test_without_a_hook_there_is_no_timer():
    assert waiting(notify=False)[0].next_due is None
