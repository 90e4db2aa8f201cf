"""A run as its customer may see it, built from its events."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from batonpass import Person
from batonpass.types import Attachment, Decision, Event, Request, events
from batonpass.web.chats import Chat
from batonpass.web.protocols.items import (
    OUR_IDS,
    Item,
    Said,
    Step,
    Text,
    arguments_of,
    end_step,
    step_of,
)


@dataclass
class _OpenCall:
    """What is known of a call that has not ended, whether or not the customer may see it."""

    step: Step
    arguments: dict[str, Any]
    has_started: bool = False
    request_id: str | None = None


@dataclass
class View:
    """One run's items, built from its events. Items are only added, but for withdrawn text."""

    chat: Chat
    person: Person
    run_id: str
    items: list[Item] = field(default_factory=list)
    requests: dict[str, Request] = field(default_factory=dict)
    """The open ones, of the customer and of staff."""
    ending: events.Ended | None = None
    turns: int = 0
    """How many turns the agent that talks to the customer has begun."""
    is_in_turn: bool = False
    last_event_id: str | None = None
    _draft: Text | None = None
    _calls: dict[str, dict[str, _OpenCall]] = field(default_factory=dict)
    """By the run id of their agent, and then by their own id."""

    @property
    def said(self) -> list[Said]:
        return [item for item in self.items if isinstance(item, Said)]

    @property
    def waits_for_staff(self) -> bool:
        return not all(map(self.is_for_customer, self.requests.values()))

    def is_for_customer(self, request: Request) -> bool:
        return self.chat._lets_answer(request) and request.waits_for(self.person)

    def add(self, event: Event) -> None:
        self.last_event_id, is_root = event.id or self.last_event_id, not event.position
        match event:
            case events.Started() if is_root:
                self.ending = None
                if event.input or event.files:
                    self._say(event.input or "", event.files, event.message_id)
            case events.MessageRead(by=None) if is_root:
                self._say(event.text, event.files, event.message_id)
            case events.TurnStarted():
                self._end_calls(event.run_id, went_on=True)
                self.turns += is_root
                self.is_in_turn |= is_root
            case events.TextDelta() if is_root:
                self._write(event)
            case events.TextReset() if is_root:
                self.withdraw_draft()
            case events.TurnEnded():
                self._end_turn(event)
            case events.ToolStarted():
                if call := self._calls.get(event.run_id, {}).get(event.call_id):
                    call.has_started = True
            case events.ToolEnded() if event.status != "asking":
                self._end_call(event)
            case events.RequestOpened():
                self._ask(event.request)
            case events.Voted() | events.Escalated() if event.request_id in self.requests:
                request = self.requests[event.request_id]
                self._ask(request.model_copy(update={"quorum": event.quorum}))
            case events.Decided():
                self._decide(event.decision)
            case events.Ended() if event.status not in ("paused", "asking"):
                self._end_calls(event.run_id, went_on=event.status == "done")
                if is_root:
                    self.ending, self.is_in_turn = event, False
                    self.withdraw_draft()
                    self.requests.clear()
                    for run_id in list(self._calls):
                        self._end_calls(run_id, went_on=False)

    def withdraw_draft(self) -> None:
        if self._draft:
            self.items = [item for item in self.items if item is not self._draft]
            self._draft = None

    def end_stopped_calls(self) -> None:
        """For an agent at rest. No event ends a call that was interrupted while it waited."""
        self._end_calls(self.run_id, went_on=False)

    def _say(self, text: str, files: Sequence[Attachment], message_id: str | None) -> None:
        id = _id(self.run_id, "said", len(self.said))
        self.items.append(Said(id, text, [file.name for file in files], message_id))

    def _write(self, event: events.TextDelta) -> None:
        if not self._draft:
            self._draft = Text(self._text_id(event), event.agent, is_whole=False)
            self.items.append(self._draft)
        self._draft.text += event.text

    def _text_id(self, event: events.TextDelta | events.TurnEnded) -> str:
        # A turn's number comes again if the turn was stopped, so the root's are counted here.
        return _id(event.run_id, "text", event.turn if event.position else self.turns)

    def _end_turn(self, event: events.TurnEnded) -> None:
        text = "" if event.compacted or event.error else event.text
        if not event.position:
            self.is_in_turn = False
            if self._draft and text.startswith(self._draft.text):
                self._draft.text, self._draft.is_whole = text, True
                self._draft, text = None, ""
            self.withdraw_draft()
        if text and (not event.position or event.agent in self.chat.subagents):
            self.items.append(Text(self._text_id(event), event.agent, text))
        for call in event.calls:
            self._open(event.run_id, call.id, call.name, arguments_of(call))

    def _open(self, run_id: str, id: str, tool: str, arguments: dict[str, Any]) -> _OpenCall:
        step = step_of(
            self.chat, _id(run_id, "call", id, self._ended_as(run_id, id)), tool, arguments
        )
        if self.chat._may_ask(tool):
            step.state = "unseen"
        if self.chat._shows(tool):
            self.items.append(step)
        call = self._calls.setdefault(run_id, {})[id] = _OpenCall(step, arguments)
        return call

    def _ended_as(self, run_id: str, id: str) -> int:
        """How many steps this call has had, since a retried run may take a call up again."""
        taken, count = {item.id for item in self.items}, 0
        while _id(run_id, "call", id, count) in taken:
            count += 1
        return count

    def _end_call(self, event: events.ToolEnded) -> None:
        if call := self._calls.get(event.run_id, {}).get(event.call_id):
            if event.status == "ok":
                end_step(self.chat, call.step, event.text)
            else:
                call.step.state = "failed"
            del self._calls[event.run_id][event.call_id]

    def _end_calls(self, run_id: str, *, went_on: bool) -> None:
        """Only a tool's call has an event for its end. A delegate's ends as its agent goes on."""
        for call in self._calls.pop(run_id, {}).values():
            call.step.state = "done" if went_on and not call.has_started else "failed"

    def _ask(self, request: Request) -> None:
        self.requests[request.id] = request
        call, is_for_customer = self._call_of(request), self.is_for_customer(request)
        if not call and is_for_customer:
            call = self._open(request.run_id, request.id, request.tool, request.arguments)
        if call:
            call.request_id = request.id
            call.step.state = "asking" if is_for_customer else "running"
        if call and is_for_customer:
            # What the customer approves is the request, so they see that, whatever the model wrote.
            call.step.request = request
            call.step.arguments = step_of(self.chat, "", request.tool, request.arguments).arguments

    def _decide(self, decision: Decision) -> None:
        self.requests.pop(decision.request.id, None)
        if call := self._call_of(decision.request):
            call.request_id = None
            call.step.state = "running" if decision.ok else "denied"
            if decision.ok and self.chat._shows_arguments(call.step.tool) and decision.edited:
                call.step.arguments = decision.arguments
            if not decision.ok:
                calls = self._calls[decision.request.run_id]
                del calls[next(id for id, each in calls.items() if each is call)]

    def _call_of(self, request: Request) -> _OpenCall | None:
        """A request does not name its call, so this takes the tool's call that is most like it."""

        def likeness(call: _OpenCall) -> tuple[bool, int, bool]:
            same = sum(str(request.arguments.get(k)) == str(v) for k, v in call.arguments.items())
            is_due = call.has_started != (request.kind == "approval")
            return call.request_id == request.id, same, is_due

        calls = self._calls.get(request.run_id, {}).values()
        free = (each for each in calls if each.request_id in (None, request.id))
        return max((e for e in free if e.step.tool == request.tool), key=likeness, default=None)


def _id(*parts: object) -> str:
    """A digest, since a child's run id names its task."""
    return OUR_IDS + hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:20]
