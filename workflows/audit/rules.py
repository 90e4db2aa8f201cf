"""The entry that each event gets in the audit trail.

The store keeps one row for each id, so an entry may be written any number of times. An id is
therefore made only of what stays the same when a history is replayed, continued or reset.
"""

from collections import Counter
from datetime import datetime
from typing import Any

from batonpass.types.audit import AuditEntry, AuditType, OutcomeStatus
from batonpass.types.base import digest, shorten
from batonpass.types.checkpoint import Checkpoint
from batonpass.types.requests import (
    RUNS_AGAIN,
    Decision,
    Ignored,
    OpenRequest,
    Progress,
    Question,
    Request,
)
from batonpass.types.steps import CallTool, Step

RESULT_BYTES = 2_000
ANSWERS = ("answer", "answerer", "always")
"""The names under which an answer can be ignored."""


class AuditRules:
    def __init__(self, state: Checkpoint, start: str) -> None:
        """`start` differs for each retry, but not when a run continues as new or is reset."""
        self._state, self._start = state, start
        held: list[Decision | OpenRequest] = [
            *state.approvals.decisions,
            *state.approvals.open.values(),
        ]
        self._requests = {each.request.id: each.request for each in held}
        self._decided = Counter(each.request.id for each in state.approvals.decisions)

    def request(self, request: Request) -> AuditEntry:
        """A retry asks again under the same id, which is still one request."""
        self._requests[request.id] = request
        fields = {"arguments": request.arguments, "data": request.data, "text": _needed(request)}
        return self._entry("request", request.opened_at, request, [], **fields)

    def progress(self, progress: Progress) -> AuditEntry:
        request, vote = progress.request, progress.vote
        if not vote:
            needed = _needed(request)
            return self._entry("escalation", progress.at, request, [needed], text=needed)
        return self._entry(
            "vote",
            progress.at,
            request,
            [vote.token, vote.at],
            people=[vote.person.id],
            verified=True,
            groups=vote.person.groups,
            ok=vote.ok,
            arguments=vote.edits,
            text=vote.reason,
            data=vote.data,
            token=vote.token,
        )

    def decision(self, decision: Decision) -> AuditEntry:
        """A request can be dropped and, after a retry, decided again, so decisions are numbered.

        A reset drops the requests that were open at its point. If one was decided since, the drop
        has that decision's number, and the store keeps the decision.
        """
        self._decided[decision.request.id] += 1
        return self._entry(
            "decision",
            decision.at,
            decision.request,
            [self._start, self._decided[decision.request.id]],
            ok=decision.ok,
            status=decision.how,
            arguments=decision.arguments,
            text=decision.reason,
            data=decision.data,
            **_deciders(decision),
        )

    def refusal(self, ignored: Ignored, key: str) -> AuditEntry:
        """`key` tells this refusal from any other in the run."""
        request = self._requests.get(ignored.request_id or "")
        people = [ignored.by] if ignored.by else []
        entry = self._entry("refusal", ignored.at, request, [key], people=people)
        entry.request_id, entry.text = ignored.request_id, ignored.cause
        entry.verified = ignored.verified
        return entry

    def outcome(
        self, step: Step, status: OutcomeStatus, text: str, at: datetime
    ) -> AuditEntry | None:
        """None unless the latest decision about running the step allowed it.

        An answer to a tool's own question counts as that only if the call needed no approval.
        """
        decisions = [each for each in step.decisions if allows_a_start(each.request)]
        decisions = decisions or step.decisions
        if not (decisions and (decision := decisions[-1]).ok):
            return None
        key: list[object] = [status, step.starts if isinstance(step, CallTool) else 0]
        # A retry finds again that a call was cut off, which is no new outcome.
        key += [self._start] if status in ("ok", "error", "failed") else []
        fields = {"status": status, "text": shorten(text, RESULT_BYTES), **_deciders(decision)}
        arguments = step.arguments | step.shown
        return self._entry("outcome", at, decision.request, key, arguments=arguments, **fields)

    def _entry(
        self,
        type: AuditType,
        at: datetime,
        request: Request | None,
        key: list[object],
        **fields: Any,
    ) -> AuditEntry:
        origin = self._state.origin
        if request:
            fields |= {name: getattr(request, name) for name in ("kind", "agent", "tool", "prompt")}
            fields["request_id"] = request.id
        id = digest(origin.root_id, type, request and request.id, *key)
        fields |= {"root_id": origin.root_id, "label": origin.label, "user": origin.user}
        return AuditEntry(id=id, at=at, type=type, **fields)


def allows_a_start(question: Question) -> bool:
    """False for what a tool asks once it has started."""
    return question.kind in ("approval", *RUNS_AGAIN)


def outcome_of(step: Step) -> tuple[OutcomeStatus, str] | None:
    """What came of a step that has just been carried out. None if it is not known yet."""
    if step.result:
        return "error" if step.result.is_error else "ok", step.result.text
    if isinstance(step, CallTool) and step.deferred:
        return "deferred", step.deferred.job or ""
    if step.ask and step.ask.kind == "unknown_outcome":
        return "unknown", step.ask.prompt
    if step.ask and step.ask.kind == "error":
        return "error", str(step.ask.data)
    return None


def _needed(request: Request) -> str | None:
    return request.quorum.needed if request.quorum else None


def _deciders(decision: Decision) -> dict[str, Any]:
    """Those whose answers made the decision. Anybody whom they outvoted has only a vote."""
    if decision.how == "answered" and decision.votes:
        verdict = decision.ok, decision.data
        agreeing = (vote for vote in decision.votes if (vote.ok, vote.data) == verdict)
        return {"people": [vote.person.id for vote in agreeing], "verified": True}
    is_signed_edit = bool(decision.votes) and decision.edited
    return {"people": [decision.by] if decision.by else [], "verified": is_signed_edit}
