"""What happens to a request with approvers while it is open: votes, reminders and escalation."""

from datetime import datetime
from typing import Any

from batonpass.types.approvers import Approvers, Person, Quorum, Vote
from batonpass.types.errors import Refused
from batonpass.types.requests import Answer, Decision, OpenRequest, Progress, WaitingHook
from batonpass.workflows.approvals import answers, reminders
from batonpass.workflows.approvals.rules import ApprovalRules


class RefusedVote(Refused):
    """The answer does not count, although its token proves who gave it."""

    def __init__(self, cause: str, person: Person) -> None:
        super().__init__(cause)
        self.person = person


def count(
    rules: ApprovalRules,
    answer: Answer,
    vote: Vote,
    now: datetime,
    edited: tuple[dict[str, Any], list[Approvers]] | None = None,
) -> Decision | None:
    """Count a verified answer. Gives the decision, if it makes one.

    `edited` has the arguments that the vote's edits lead to, and their approvers.
    """
    asked = answers.request_for(rules, answer, now)
    remind(rules, now)
    quorum, person = asked.request.quorum, vote.person
    assert quorum
    if cause := quorum.why_not(person):
        raise RefusedVote(cause, person)
    # Whoever has said yes may still say no, or edit.
    if vote.ok and not edited and quorum.vote_of(person):
        raise RefusedVote(f"{person.id} has already said yes; it needs {quorum.needed}", person)
    votes = [vote] if edited else [*quorum.votes, vote]
    _update(rules, asked, quorum.model_copy(update={"votes": votes}), now, vote)
    fields: dict[str, Any] = {
        "by": person.id,
        "reason": vote.reason,
        "data": vote.data,
        "key": vote.key,
    }
    if edited:
        arguments, approvers = edited
        if quorum.afresh(approvers, vote).is_met():
            return rules.close(asked, now, True, arguments, **fields)
        # The agent asks again, so that nobody's yes lands on arguments that they never saw.
        reason = f"{person.id} edited the arguments, so a new request starts the count afresh"
        return rules.close(
            asked, now, False, arguments, **fields | {"how": "withdrawn", "reason": reason}
        )
    if not vote.ok or quorum.model_copy(update={"votes": votes}).is_met(vote.data):
        return rules.close(asked, now, vote.ok, **fields)
    _owe(rules, asked, "on_vote")
    return None


def remind(rules: ApprovalRules, now: datetime) -> None:
    """Make the escalations and the reminders that are due."""
    if not rules.next_due or now < rules.next_due:
        return
    for asked in (each for each in rules.state.open.values() if not each.answerers):
        due = [index for index, time in reminders.escalations(asked) if time <= now]
        if due and (quorum := asked.request.quorum):
            wider = quorum.model_copy(update={"escalated": quorum.escalated + due})
            _update(rules, asked, wider, now)
            _owe(rules, asked, "on_escalation")
        if (time := reminders.next_reminder(asked)) and time <= now:
            asked.reminded_at = now
            _owe(rules, asked, "on_reminder")
    rules.note_change()


def _update(
    rules: ApprovalRules,
    asked: OpenRequest,
    quorum: Quorum,
    now: datetime,
    vote: Vote | None = None,
) -> None:
    # A new request object, since earlier news and decisions must keep what they had.
    request = asked.request = asked.request.model_copy(update={"quorum": quorum})
    brief = request.model_copy(update={"arguments": {}})
    rules.note_progress(Progress(at=now, request=brief, vote=vote))


def _owe(rules: ApprovalRules, asked: OpenRequest, hook: WaitingHook) -> None:
    for each in rules.state.notifications:
        if each.request.id == asked.request.id and each.decision is None:
            each.request = asked.request
            each.meanwhile += [] if hook in each.meanwhile else [hook]
