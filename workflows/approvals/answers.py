"""Which answers count: the request that each one fits, and whether it has come before."""

from datetime import datetime
from typing import Any

from batonpass.types.errors import Refused
from batonpass.types.requests import Answer, Decision, OpenRequest, Request
from batonpass.workflows.approvals.rules import UNSIGNED, ApprovalRules


def decided_by(rules: ApprovalRules, answer: Answer) -> Decision | None:
    """The decision that this very answer made, if it has been delivered before."""
    decision = rules.decision_on(answer.id)
    if not (decision and answer.key):
        return None
    keys = [decision.key, *(vote.key for vote in decision.votes)]
    return decision if answer.key in keys else None


def voted_on(rules: ApprovalRules, answer: Answer) -> Request | None:
    """The open request that has this very answer as a vote, if it was delivered before."""
    asked = rules.state.open.get(answer.id)
    if not (asked and asked.request.quorum and answer.key):
        return None
    return asked.request if answer.key in (v.key for v in asked.request.quorum.votes) else None


def how_it_ended(rules: ApprovalRules, id: str) -> str | None:
    if not (decision := rules.decision_on(id)):
        return None
    if decision.how == "expired":
        return f"request {id} has expired"
    if decision.how in ("withdrawn", "dropped"):
        whom = " by the run itself" if decision.how == "dropped" else ""
        return f"request {id} was withdrawn{whom}: {decision.reason}"
    verdict = "yes" if decision.ok else "no"
    return f"request {id} was already answered by {decision.by or 'someone'} ({verdict})"


def request_for(rules: ApprovalRules, answer: Answer, now: datetime) -> OpenRequest:
    """The request that an answer settles. Raises `Refused` if it fits none.

    Only a worker can check the answer against the user's own types.
    """
    if not answer.id:
        raise Refused("malformed: id: Field required")
    rules.expire(now)
    if cause := how_it_ended(rules, answer.id):
        raise Refused(cause)
    asked = rules.state.open.get(answer.id)
    if asked is None:
        raise Refused(f"no such request: {answer.id!r}")
    if misfit := asked.misfit(answer):
        raise Refused(misfit)
    if asked.request.quorum and not answer.token:
        raise Refused(UNSIGNED)
    return asked


def needs_types(asked: OpenRequest, answer: Answer) -> bool:
    """Whether only a worker, which has the user's types, can say if the answer fits."""
    return answer.ok and (answer.arguments is not None or asked.answer_type is not None)


def settle(rules: ApprovalRules, answer: Answer, now: datetime, **fields: Any) -> Decision:
    """Decide a request that has no approvers. `votes.count` takes the answers to the others."""
    asked = request_for(rules, answer, now)
    if asked.request.quorum:
        raise Refused(UNSIGNED)
    fields |= {name: getattr(answer, name) for name in ("by", "reason", "data", "always", "key")}
    decision = rules.close(asked, now, answer.ok, answer.arguments, **fields)
    if answer.always and asked.always_key:
        rules.keep_always(asked.always_key, decision, now)
    return decision
