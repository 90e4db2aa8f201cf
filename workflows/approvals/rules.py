"""Which requests are open in a tree, and how the others ended.

Only the root holds requests. An agent that is started again asks again under the same request id,
and then finds the request still open or is told its decision.
"""

from collections import deque
from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from typing import Any

from batonpass.types.checkpoint import Checkpoint
from batonpass.types.requests import (
    ApprovalsState,
    Decision,
    Ignored,
    News,
    Notification,
    OpenRequest,
    Progress,
    Request,
    Withdrawal,
)
from batonpass.workflows.approvals import reminders
from batonpass.workflows.approvals.news import MemoNews

IGNORED_KEPT = 50

UNSIGNED = (
    "this request has approvers, so only an answer that is signed for a person counts "
    "(give person=Person(…), or --person and --group)"
)


class ApprovalRules:
    def __init__(
        self,
        state: ApprovalsState,
        notifies_all: Callable[[], bool] = lambda: True,
        ignored: list[Ignored] | None = None,
        on_news: Callable[[News], None] = lambda news: None,
    ) -> None:
        """`notifies_all` is false in a history of 0.1.0, where `on_settled` fired less often.

        `ignored` is the checkpoint's list of the latest signals that had no effect.
        `on_news` hears of everything that happens, in order.
        """
        self._on_news = on_news
        self._ignored = [] if ignored is None else ignored
        self.state, self._notifies_all = state, notifies_all
        self.undelivered: list[Decision] = []
        """Decisions that have yet to be sent to the agents that asked."""
        self.for_answerers = deque(each for each in state.open.values() if each.answerers)
        """Requests that have yet to be put to their `answerer` functions."""
        self.news = MemoNews()
        self.changes = 0
        """Goes up whenever the open requests change."""
        self._ended = {decision.request.id: decision for decision in state.decisions}

    def pending(self) -> list[Request]:
        """The requests that wait for a person. The list is shared, and must not be changed."""
        return self._pending

    # The workflow looks at these many times for each answer, so they are kept until a change.

    @cached_property
    def _pending(self) -> list[Request]:
        return [each.request for each in self.state.open.values() if not each.answerers]

    @cached_property
    def next_expiry(self) -> datetime | None:
        times = [asked.request.expires_at for asked in self.state.open.values()]
        return min(filter(None, times), default=None)

    @cached_property
    def next_due(self) -> datetime | None:
        """When a reminder or an escalation is next due."""
        signed = (each for each in self.state.open.values() if each.request.quorum)
        shown = (each for each in signed if not each.answerers)
        return min(filter(None, map(reminders.next_due, shown)), default=None)

    def note_change(self) -> None:
        """Call it whenever an open request is added, changed or removed."""
        self.changes += 1
        for name in ("_pending", "next_expiry", "next_due"):
            vars(self).pop(name, None)

    def open(self, asked: OpenRequest, now: datetime) -> None:
        id = asked.request.id
        if (decision := self._ended.get(id)) and decision.how != "dropped":
            self.undelivered.append(decision)
        elif id not in self.state.open:
            # The votes from before a retry still count, unless they name another run's id.
            is_same_run = decision and decision.request.root_id == asked.request.root_id
            if decision and is_same_run and decision.request.quorum:
                asked.request.quorum = decision.request.quorum
            self.state.open[id] = asked
            self._on_news(asked.request)
            self.note_change()
            if always := self.state.always.get(asked.always_key or ""):
                self._follow(asked, always, now)
            if not self.is_open(asked):
                return
            if asked.answerers:
                self.for_answerers.append(asked)
            else:
                self.show(asked)

    def is_open(self, asked: OpenRequest) -> bool:
        return self.state.open.get(asked.request.id) is asked

    def decision_on(self, id: str) -> Decision | None:
        """How a request ended, unless it has been opened again since."""
        return None if id in self.state.open else self._ended.get(id)

    def show(self, asked: OpenRequest) -> None:
        """Put a request before people, if it is still open."""
        if not self.is_open(asked):
            return
        asked.answerers = []
        self.news.unwritten.requests.append(asked.request)
        self.note_change()
        if asked.notify:
            self.state.notifications.append(Notification(request=asked.request))

    def take_undelivered(self) -> dict[str, list[Decision]]:
        """The decisions to send, by the workflow id of the agent that asked."""
        by_agent: dict[str, list[Decision]] = {}
        for decision in self.undelivered:
            by_agent.setdefault(decision.request.run_id, []).append(decision)
        self.undelivered = []
        return by_agent

    def ignore(self, entry: Ignored) -> None:
        """Record a signal, an update or an answer that had no effect."""
        self._ignored[:] = [*self._ignored, entry][-IGNORED_KEPT:]
        self.news.unwritten.ignored.append(entry)
        self._on_news(entry)

    def ignore_unsigned(self, asked: OpenRequest, name: str, by: str | None, now: datetime) -> None:
        self.ignore(Ignored(at=now, name=name, cause=UNSIGNED, by=by, request_id=asked.request.id))

    def note_progress(self, progress: Progress) -> None:
        self.news.unwritten.progress.append(progress)
        self._on_news(progress)
        self.note_change()

    def withdraw(self, withdrawal: Withdrawal, now: datetime) -> None:
        depth = len(withdrawal.position) if withdrawal.below else None
        fields = withdrawal.model_dump(include={"how", "reason", "by"})
        for asked in list(self.state.open.values()):
            if asked.request.position[:depth] == withdrawal.position:
                self.close(asked, now, False, **fields)

    def expire(self, now: datetime) -> None:
        if not self.next_expiry or now < self.next_expiry:
            return
        for asked in list(self.state.open.values()):
            if asked.request.expires_at and asked.request.expires_at <= now:
                self.close(asked, now, False, how="expired", reason="nobody answered in time")

    def keep_always(self, key: str, decision: Decision, now: datetime) -> None:
        """Let this decision settle a tool's other requests, both those open and those to come."""
        self.state.always[key] = decision
        for asked in list(self.state.open.values()):
            if asked.always_key == key:
                self._follow(asked, decision, now)

    def _follow(self, asked: OpenRequest, always: Decision, now: datetime) -> None:
        if asked.request.quorum:
            self.ignore_unsigned(asked, "always", always.by, now)
        else:
            self.close(asked, now, always.ok, how="always", by=always.by, reason=always.reason)

    def close(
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
        self.news.unwritten.decisions.append(decision)
        self._on_news(decision)
        self._ended[request.id] = decision
        self.note_change()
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


def answerers(state: Checkpoint) -> list[str]:
    """The agents whose `answerer` functions cover this agent's requests, nearest first."""
    above = state.place.answerers if state.place else []
    return list(dict.fromkeys([state.agent, *above] if state.profile.has_answerer else above))
