"""Signed answers, on the worker, which has the keys and today's `approvers`.

The root has each answer verified as it comes. Before the call, the whole quorum is verified again,
because decisions reach a call through signals and checkpoints, which anybody could have written.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from batonpass.activities.answers import edited_arguments, validate
from batonpass.activities.attempts import Attempt
from batonpass.activities.runtime import Runtime
from batonpass.activities.steps import invalid_arguments, step_for
from batonpass.agents.action import Action
from batonpass.agents.context import RunContext
from batonpass.agents.values import same
from batonpass.signing import tokens
from batonpass.types.activities import CheckInput, Rechecked, RecheckInput, Verified
from batonpass.types.approvers import Approvers, Quorum, Vote
from batonpass.types.base import digest
from batonpass.types.budget import BUDGET_REQUEST
from batonpass.types.errors import Refused
from batonpass.types.requests import RUNS_AGAIN, Answer, Ask, Decision, Request


async def verify_answer(runtime: Runtime, asked: CheckInput, attempt: Attempt) -> Verified:
    """Who signed an answer and, if it has edits, who must approve the call that they lead to."""
    request, answer = asked.open_request.request, asked.answer
    assert answer and answer.token
    try:
        person = tokens.verify(request, answer, now=time.time())
    except Refused as refusal:
        return Verified(cause=str(refusal))
    vote = Vote(
        person=person,
        at=datetime.now(UTC),
        edits=answer.arguments,
        **{name: getattr(answer, name) for name in ("ok", "reason", "data", "token", "key")},
    )
    if answer.arguments is None:
        return Verified(vote=vote)
    checked = await validate(runtime, asked, answer)
    if not checked.answer:
        return Verified(cause=checked.cause)
    arguments, ctx = checked.answer.arguments or {}, runtime.context(asked.caller)
    if same(arguments, request.arguments):
        return Verified(vote=vote)
    if request.tool == BUDGET_REQUEST and request.quorum:
        return Verified(vote=vote, arguments=arguments, approvers=request.quorum.approvers)
    action = await runtime.agent(request.agent).action(request.tool, asked.caller, ctx)
    written = asked.open_request.written or request.arguments
    _, values = step_for(action, written | answer.arguments, ctx)
    ask = await action.gate(values, ctx, "")
    return Verified(vote=vote, arguments=arguments, approvers=ask.approvers if ask else [])


async def recheck(runtime: Runtime, call: RecheckInput, attempt: Attempt) -> Rechecked:
    """The request that a step still needs by today's code, given its decisions."""
    loaded, ctx = runtime.agent(call.caller.agent), runtime.context(call.caller)
    action = await loaded.action(call.tool, call.caller, ctx)
    try:
        values, shown = action.resolve(call.arguments, call.shown)
    except Exception as error:
        return Rechecked(error=invalid_arguments(call.tool, error))
    if not (ask := await action.gate(values, ctx, loaded.always_key(action))):
        return Rechecked()
    evidence = Evidence(action, ctx, call.arguments, call.scope, call.decisions)
    approval = evidence.approval
    if not (approval and same(approval.arguments, call.arguments | shown)):
        return Rechecked(ask=ask)
    return Rechecked(ask=evidence.ask_again(ask))


@dataclass
class Evidence:
    """A call and its decisions. Only the votes that a signed token proves are counted."""

    action: Action
    ctx: RunContext
    arguments: dict[str, Any]
    scope: list[Any]
    decisions: list[Decision]

    @property
    def _latest(self) -> int:
        kinds = [each.request.kind for each in self.decisions]
        return max((n for n, kind in enumerate(kinds) if kind == "approval"), default=-1)

    @property
    def approval(self) -> Decision | None:
        """The latest decision about approving the call, if it was a yes."""
        decision = self.decisions[self._latest] if self._latest >= 0 else None
        return decision if decision and decision.ok else None

    def ask_again(self, ask: Ask) -> Ask | None:
        """`ask`, unless its approvers gave the approval and each later yes to running again."""
        later = range(self._latest + 1, len(self.decisions))
        again = [n for n in later if self.decisions[n].request.kind in RUNS_AGAIN]
        if all(self._has_quorum(n, ask.approvers) for n in (self._latest, *again)):
            return None
        why = " (Asked again, since the earlier answers do not satisfy today's approvers.)"
        return ask.model_copy(update={"prompt": ask.prompt + why})

    def _has_quorum(self, index: int, approvers: list[Approvers]) -> bool:
        decision = self.decisions[index]
        escalated = decision.request.quorum.escalated if decision.request.quorum else []
        votes = list(self._proven_votes(index)) if approvers else []
        quorum = Quorum(approvers=approvers, user=self.ctx.user, votes=votes, escalated=escalated)
        return quorum.is_met(decision.data)

    def _proven_votes(self, index: int) -> Iterator[Vote]:
        decision = self.decisions[index]
        for vote in decision.votes:
            # Whoever edited the call voted on the request before this one.
            for voted_on in (index, index - 1) if vote.edits and index else (index,):
                request = self.decisions[voted_on].request
                if request.kind != decision.request.kind or not self._is_ours(request, voted_on):
                    continue
                answer = Answer(ok=True, arguments=vote.edits, data=vote.data, token=vote.token)
                with suppress(Refused):
                    person = tokens.verify(request, answer, now=None)
                    if self._leads_to(request, vote.edits or {}, decision.arguments):
                        yield vote.model_copy(update={"person": person})

    def _is_ours(self, request: Request, index: int) -> bool:
        """Whether the request's id, which its tokens name, was made for this very call."""
        ctx, quorum = self.ctx, request.quorum
        return (
            quorum is not None
            and (quorum.seed, quorum.user) == (digest(*self.scope, index), ctx.user)
            and (request.root_id, request.agent) == (ctx.root_id, ctx.agent)
            and (request.tool, request.id) == (self.action.name, request.signed_id())
        )

    def _leads_to(self, request: Request, edits: dict[str, Any], final: dict[str, Any]) -> bool:
        if not edits:
            return same(request.arguments, final)
        try:
            edited = edited_arguments(
                self.action, request.arguments, self.arguments, edits, self.ctx
            )
        except Exception:
            return False
        return same(edited, final)
