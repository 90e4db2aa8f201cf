"""Which requests are open in a tree, which answers count, and how the other requests ended.

Only the root holds requests. An agent that is started again asks again under the same request id,
and then finds the request still open or is told its decision.
"""

from collections import deque
from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from itertools import accumulate
from typing import Any

from batonpass.types.checkpoint import Checkpoint
from batonpass.types.errors import Refused
from batonpass.types.requests import (
    Answer,
    ApprovalsState,
    Decision,
    Notification,
    OpenRequest,
    Request,
    RequestMemo,
    Withdrawal,
)

# Recorded histories depend on this: changing it needs a `workflow.patched` marker.
EARLIER_BYTES = 16 * 2**10
"""Each memo repeats the requests that still wait, but only if they fit in this size."""


class ApprovalRules:
    def __init__(
        self, state: ApprovalsState, notifies_all: Callable[[], bool] = lambda: True
    ) -> None:
        """`notifies_all` is false in a history of 0.1.0, where `on_settled` fired less often."""
        self.state, self._notifies_all = state, notifies_all
        self.undelivered: list[Decision] = []
        """Decisions that have yet to be sent to the agents that asked."""
        self.for_answerers = deque(each for each in state.open.values() if each.answerers)
        """Requests that have yet to be put to their `answerer` functions."""
        self.news = RequestMemo()
        """What has happened since the last memo."""
        self.changes = 0
        """Goes up whenever the open requests change."""
        self._ended = {decision.request.id: decision for decision in state.decisions}
        self._announced: set[str] = set()
        """The open requests that this execution has written to a memo."""

    def pending(self) -> list[Request]:
        """The requests that wait for a person. The list is shared, and must not be changed."""
        return self._pending

    # The workflow looks at these two many times for each answer, so they are kept until a change.

    @cached_property
    def _pending(self) -> list[Request]:
        return [each.request for each in self.state.open.values() if not each.answerers]

    @cached_property
    def next_expiry(self) -> datetime | None:
        times = [asked.request.expires_at for asked in self.state.open.values()]
        return min(filter(None, times), default=None)

    def _changed(self) -> None:
        self.changes += 1
        for name in ("_pending", "next_expiry"):
            vars(self).pop(name, None)

    def open(self, asked: OpenRequest, now: datetime) -> None:
        id = asked.request.id
        if (decision := self._ended.get(id)) and decision.how != "dropped":
            self.undelivered.append(decision)
        elif id not in self.state.open:
            self.state.open[id] = asked
            self._changed()
            if always := self.state.always.get(asked.always_key or ""):
                self._follow(asked, always, now)
            elif asked.answerers:
                self.for_answerers.append(asked)
            else:
                self.show(asked)

    def is_open(self, asked: OpenRequest) -> bool:
        return self.state.open.get(asked.request.id) is asked

    def show(self, asked: OpenRequest) -> None:
        """Put a request before people, if it is still open."""
        if not self.is_open(asked):
            return
        asked.answerers = []
        self.news.requests.append(asked.request)
        self._changed()
        if asked.notify:
            self.state.notifications.append(Notification(request=asked.request))

    def take_undelivered(self) -> dict[str, list[Decision]]:
        """The decisions to send, by the workflow id of the agent that asked."""
        by_agent: dict[str, list[Decision]] = {}
        for decision in self.undelivered:
            by_agent.setdefault(decision.request.run_id, []).append(decision)
        self.undelivered = []
        return by_agent

    def has_news(self) -> bool:
        return bool(self.news.requests or self.news.decisions or self.news.ignored)

    def take_memo(self) -> RequestMemo:
        """A request that has opened and ended since the last memo shows only as a decision."""
        memo, self.news = self.news, RequestMemo()
        for index, decision in enumerate(memo.decisions):
            if decision.request.id in self._announced:
                self._announced.remove(decision.request.id)
                memo.decisions[index] = decision.brief()
        new, pending = {request.id for request in memo.requests}, self.pending()
        memo.requests = [request for request in pending if request.id in new]
        self._announced |= {request.id for request in memo.requests}
        earlier = [request for request in pending if request.id not in new]
        sizes = accumulate(len(request.encode()) for request in earlier)
        memo.earlier = earlier if all(size <= EARLIER_BYTES for size in sizes) else None
        return memo

    def earlier(self, answer: Answer) -> Decision | None:
        """The decision that this very answer made, if it has been delivered before."""
        decision = self._ended.get(answer.id)
        return decision if decision and answer.key and decision.key == answer.key else None

    def how_it_ended(self, id: str) -> str | None:
        decision = self._ended.get(id)
        if decision is None or id in self.state.open:
            return None
        if decision.how == "expired":
            return f"request {id} has expired"
        if decision.how in ("withdrawn", "dropped"):
            return f"request {id} was withdrawn: {decision.reason}"
        verdict = "yes" if decision.ok else "no"
        return f"request {id} was already answered by {decision.by or 'someone'} ({verdict})"

    def request_for(self, answer: Answer, now: datetime) -> OpenRequest:
        """The request that an answer settles. Raises `Refused` if it fits none.

        Only a worker can check the answer against the user's own types.
        """
        if not answer.id:
            raise Refused("malformed: id: Field required")
        self.expire(now)
        if cause := self.how_it_ended(answer.id):
            raise Refused(cause)
        asked = self.state.open.get(answer.id)
        if asked is None:
            raise Refused(f"no such request: {answer.id!r}")
        if misfit := asked.misfit(answer):
            raise Refused(misfit)
        return asked

    def settle(self, answer: Answer, now: datetime, **fields: Any) -> Decision:
        asked = self.request_for(answer, now)
        fields |= {
            name: getattr(answer, name) for name in ("by", "reason", "data", "always", "key")
        }
        decision = self._close(asked, now, answer.ok, answer.arguments, **fields)
        if answer.always and asked.always_key:
            self.state.always[asked.always_key] = decision
            for other in list(self.state.open.values()):
                if other.always_key == asked.always_key:
                    self._follow(other, decision, now)
        return decision

    def withdraw(self, withdrawal: Withdrawal, now: datetime) -> None:
        depth = len(withdrawal.position) if withdrawal.below else None
        fields = withdrawal.model_dump(include={"how", "reason", "by"})
        for asked in list(self.state.open.values()):
            if asked.request.position[:depth] == withdrawal.position:
                self._close(asked, now, False, **fields)

    def expire(self, now: datetime) -> None:
        if not self.next_expiry or now < self.next_expiry:
            return
        for asked in list(self.state.open.values()):
            if asked.request.expires_at and asked.request.expires_at <= now:
                self._close(asked, now, False, how="expired", reason="nobody answered in time")

    def _follow(self, asked: OpenRequest, always: Decision, now: datetime) -> None:
        self._close(asked, now, always.ok, how="always", by=always.by, reason=always.reason)

    def _close(
        self,
        asked: OpenRequest,
        now: datetime,
        ok: bool,
        edited: dict[str, Any] | None = None,
        **fields: Any,
    ) -> Decision:
        request = asked.request
        arguments = request.arguments if edited is None else edited
        decision = Decision(request=request, ok=ok, at=now, arguments=arguments, **fields)
        del self.state.open[request.id]
        self.state.decisions.append(decision)
        self.news.decisions.append(decision)
        self._ended[request.id] = decision
        self._changed()
        self._notify(asked, decision)
        if decision.how != "dropped":
            self.undelivered.append(decision)
        return decision

    def _notify(self, asked: OpenRequest, decision: Decision) -> None:
        notifications = self.state.notifications
        for each in notifications:
            if each.request.id == asked.request.id and each.decision is None:
                each.decision = decision
                return
        # It was decided before any person saw it, so `on_request` is not owed.
        if asked.notify and decision.how in ("always", "answerer") and self._notifies_all():
            notifications.append(
                Notification(request=asked.request, announced=True, decision=decision)
            )


def needs_types(asked: OpenRequest, answer: Answer) -> bool:
    """Whether only a worker, which has the user's types, can say if the answer fits."""
    return answer.ok and (answer.arguments is not None or asked.answer_type is not None)


def answerers(state: Checkpoint) -> list[str]:
    """The agents whose `answerer` functions cover this agent's requests, nearest first."""
    above = state.place.answerers if state.place else []
    return list(dict.fromkeys([state.agent, *above] if state.profile.has_answerer else above))
