"""The root's books: which requests are open in the tree, and how the others ended."""

from collections import deque
from datetime import datetime
from itertools import accumulate
from typing import Any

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
"""Each bulletin repeats the requests that still wait, so there is a limit to them."""


class ApprovalRules:
    def __init__(self, register: ApprovalsState) -> None:
        self.books = register
        self.outbox: list[Decision] = []
        """Decisions that their agents have yet to be told."""
        self.for_answerers = deque(ticket for ticket in register.open.values() if ticket.answerers)
        self.news = RequestMemo()
        """What no bulletin has told yet."""
        self.changes = 0
        self._ended = {decision.request.id: decision for decision in register.decisions}

    def pending(self) -> list[Request]:
        return [ticket.request for ticket in self.books.open.values() if not ticket.answerers]

    def open(self, ticket: OpenRequest, now: datetime) -> None:
        """Agents ask again after each restart, so this may be a request that is known."""
        id = ticket.request.id
        if (decision := self._ended.get(id)) and decision.how != "dropped":
            self.outbox.append(decision)
        elif id not in self.books.open:
            self.books.open[id] = ticket
            self.changes += 1
            if standing := self.books.always.get(ticket.always_key or ""):
                self._follow(ticket, standing, now)
            elif ticket.answerers:
                self.for_answerers.append(ticket)
            else:
                self.show(ticket)

    def holds(self, ticket: OpenRequest) -> bool:
        return self.books.open.get(ticket.request.id) is ticket

    def show(self, ticket: OpenRequest) -> None:
        """Put a request before people, if it is still open."""
        if not self.holds(ticket):
            return
        ticket.answerers = []
        self.news.requests.append(ticket.request)
        self.changes += 1
        if ticket.notify:
            self.books.notifications.append(Notification(request=ticket.request))

    def collect(self) -> dict[str, list[Decision]]:
        """Empty the outbox, sorted by the agent that is to be told."""
        post: dict[str, list[Decision]] = {}
        for decision in self.outbox:
            post.setdefault(decision.request.run_id, []).append(decision)
        self.outbox = []
        return post

    def has_news(self) -> bool:
        return bool(self.news.requests or self.news.decisions or self.news.ignored)

    def bulletin(self) -> RequestMemo:
        """Take the news. A request that has come and gone is told only by its decision."""
        news, self.news = self.news, RequestMemo()
        new, pending = {request.id for request in news.requests}, self.pending()
        news.requests = [request for request in pending if request.id in new]
        earlier = [request for request in pending if request.id not in new]
        sizes = accumulate(len(request.encode()) for request in earlier)
        news.earlier = earlier if all(size <= EARLIER_BYTES for size in sizes) else None
        return news

    def earlier(self, answer: Answer) -> Decision | None:
        """The decision that this very answer made, if it has been delivered before."""
        decision = self._ended.get(answer.id)
        return decision if decision and answer.key and decision.key == answer.key else None

    def how_it_ended(self, id: str) -> str | None:
        decision = self._ended.get(id)
        if decision is None or id in self.books.open:
            return None
        if decision.how == "expired":
            return f"request {id} has expired"
        if decision.how in ("withdrawn", "dropped"):
            return f"request {id} was withdrawn: {decision.reason}"
        verdict = "yes" if decision.ok else "no"
        return f"request {id} was already answered by {decision.by or 'someone'} ({verdict})"

    def admit(self, answer: Answer, now: datetime) -> OpenRequest:
        """The ticket that an answer can settle, as far as can be told without users' types."""
        if not answer.id:
            raise Refused("malformed: id: Field required")
        self.expire(now)
        if cause := self.how_it_ended(answer.id):
            raise Refused(cause)
        ticket = self.books.open.get(answer.id)
        if ticket is None:
            raise Refused(f"no such request: {answer.id!r}")
        if misfit := ticket.misfit(answer):
            raise Refused(misfit)
        return ticket

    def settle(self, answer: Answer, now: datetime, **fields: Any) -> Decision:
        ticket = self.admit(answer, now)
        fields |= {
            name: getattr(answer, name) for name in ("by", "reason", "data", "always", "key")
        }
        decision = self._close(ticket, now, answer.ok, answer.arguments, **fields)
        if answer.always and ticket.always_key:
            self.books.always[ticket.always_key] = decision
            for other in list(self.books.open.values()):
                if other.always_key == ticket.always_key:
                    self._follow(other, decision, now)
        return decision

    def withdraw(self, order: Withdrawal, now: datetime) -> None:
        for ticket in list(self.books.open.values()):
            position = ticket.request.position
            if (position[: len(order.position)] if order.below else position) == order.position:
                self._close(ticket, now, False, how=order.how, reason=order.reason, by=order.by)

    def next_expiry(self) -> datetime | None:
        times = (ticket.request.expires_at for ticket in self.books.open.values())
        return min(filter(None, times), default=None)

    def expire(self, now: datetime) -> None:
        for ticket in list(self.books.open.values()):
            if ticket.request.expires_at and ticket.request.expires_at <= now:
                self._close(ticket, now, False, how="expired", reason="nobody answered in time")

    def _follow(self, ticket: OpenRequest, standing: Decision, now: datetime) -> None:
        self._close(ticket, now, standing.ok, how="always", by=standing.by, reason=standing.reason)

    def _close(
        self,
        ticket: OpenRequest,
        now: datetime,
        ok: bool,
        edited: dict[str, Any] | None = None,
        **fields: Any,
    ) -> Decision:
        request = ticket.request
        arguments = request.arguments if edited is None else edited
        decision = Decision(request=request, ok=ok, at=now, arguments=arguments, **fields)
        del self.books.open[request.id]
        self.books.decisions.append(decision)
        self.news.decisions.append(decision)
        self._ended[request.id] = decision
        self.changes += 1
        for notice in self.books.notifications:
            if notice.request.id == request.id and notice.decision is None:
                notice.decision = decision
        if decision.how != "dropped":
            self.outbox.append(decision)
        return decision


def needs_types(ticket: OpenRequest, answer: Answer) -> bool:
    """Whether only a worker can say if the answer fits."""
    return answer.ok and (answer.arguments is not None or ticket.answer_type is not None)
