"""Events, folded into a tree of agents and their steps, for `show` and for a run's page."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from batonpass.types import events
from batonpass.types.events import Event
from batonpass.types.usage import Usage

PLACE = {"id", "at", "run_id", "agent", "position", "type"}
FROM_MEMO = (
    events.SignalIgnored,
    events.RequestOpened,
    events.Voted,
    events.Escalated,
    events.Decided,
)
"""These come from the root's request memo, so they do not show what their agent is doing."""


@dataclass
class Step:
    """A turn, a call or a request from its first event to its last; or just one event."""

    first: Event
    last: Event | None = None
    """None while it is open."""
    draft: str = ""
    """A streamed turn's text so far."""
    deferred: events.ToolDeferred | None = None
    """What an open call waits for."""
    earlier_prompt: str | None = None
    """The digest of the previous turn's prompt, if the prompt has changed since."""

    @property
    def seconds(self) -> float:
        return ((self.last.at if self.last else datetime.now(UTC)) - self.first.at).total_seconds()

    def as_json(self) -> dict[str, Any]:
        fields = self.first.model_dump(exclude=PLACE)
        if self.deferred:
            fields |= self.deferred.model_dump(exclude=PLACE)
        if self.last and not isinstance(self.last, events.Ended):
            fields |= self.last.model_dump(exclude=PLACE)
        if self.earlier_prompt:
            fields["earlier_prompt"] = self.earlier_prompt
        kind = self.first.type.removesuffix("_started").replace("tool_ended", "tool")
        head = {"type": kind, "agent": self.first.agent, "at": self.first.at}
        if isinstance(self.first, events.Ended):
            return head | fields
        return head | {"open": self.last is None, "seconds": self.seconds} | fields


@dataclass
class Branch:
    """An agent's work, from a start to a stop. A task that is resumed has one for each time."""

    started: events.Started
    agent: str
    steps: "list[Step | Branch]" = field(default_factory=list)
    open: dict[tuple[str, object], Step] = field(default_factory=dict)
    latest: Event | None = None
    ended: events.Ended | None = None
    prompts: dict[str, str] = field(default_factory=dict)
    """By agent, the digest of its latest prompt."""

    def walk(self) -> "Iterator[Branch]":
        yield self
        for each in self.steps:
            if isinstance(each, Branch):
                yield from each.walk()

    @property
    def status(self) -> str:
        if self.ended:
            return self.ended.status
        if isinstance(self.latest, events.Stalled | events.Waiting):
            return self.latest.type
        if any(kind == "request" for branch in self.walk() for kind, _ in branch.open):
            return "suspended"
        if any(step.deferred for step in self.open.values()):
            return "waiting"
        return "idle" if self.started.long_lived and self._has_answered() else "running"

    def _has_answered(self) -> bool:
        if isinstance(self.latest, events.TurnEnded):
            return not (self.latest.calls or self.latest.compacted)
        return self.latest is self.started and not (self.started.input or self.started.files)

    @property
    def usage(self) -> Usage:
        """This agent's usage, with that of the agents under it."""
        total, calls = Usage(), set()
        for each in self.steps:
            if isinstance(each, Branch):
                total += each.usage + Usage(children=1)
            elif isinstance(each.last, events.TurnEnded):
                total += each.last.usage
            elif isinstance(each.first, events.ToolStarted):
                calls.add(each.first.call_id)
        return total + Usage(tool_calls=len(calls))

    @property
    def seconds(self) -> float:
        return Step(self.started, self.ended).seconds

    def as_json(self) -> dict[str, Any]:
        return {
            "type": "agent",
            "agent": self.agent,
            "run_id": self.started.run_id,
            "task_id": self.started.task_id,
            "status": self.status,
            "priority": self.started.priority,
            "at": self.started.at,
            "seconds": self.seconds,
            "usage": self.usage,
            "steps": [each.as_json() for each in self.steps],
        }


class Tree:
    def __init__(self, so_far: Iterable[Event] = ()) -> None:
        self.top: list[Branch] = []
        """There is one, unless this is the tree of a task that was resumed."""
        self._at: dict[tuple[int, ...], Branch] = {}
        self._requests: dict[str, Branch] = {}
        for event in so_far:
            self.add(event)

    def walk(self) -> Iterator[Branch]:
        return (branch for top in self.top for branch in top.walk())

    def is_open(self, request_id: str) -> bool:
        return request_id in self._requests

    def add(self, event: Event) -> None:
        branch = self._branch_for(event)
        if not isinstance(event, (*FROM_MEMO, events.TextDelta, events.TextReset)):
            branch.agent, branch.latest = event.agent, event
        match event:
            case events.Started() if branch.ended and branch.ended.status == "paused":
                # It was only paused while its parent continued as new, so it keeps its branch.
                branch.ended = None
            case events.Started():
                branch.ended = None
                branch.steps.append(Step(event, event))
            case events.TurnStarted():
                self._begin(branch, ("turn", event.turn), event)
            case events.TextDelta():
                branch.open["turn", event.turn].draft += event.text
            case events.TextReset():
                branch.open["turn", event.turn].draft = ""
            case events.TurnEnded():
                self._note_prompt(branch, event)
                self._end(branch, ("turn", event.turn), event)
            case events.ToolStarted():
                self._begin(branch, ("tool", event.call_id), event)
            case events.ToolDeferred() if step := branch.open.get(("tool", event.call_id)):
                step.deferred = event
            case events.ToolEnded():
                self._end(branch, ("tool", event.call_id), event)
            case events.RequestOpened():
                self._requests[event.request.id] = branch
                self._begin(branch, ("request", event.request.id), event)
            case events.Voted() | events.Escalated():
                branch.steps.append(Step(event, event))
                step = branch.open.get(("request", event.request_id))
                if step and isinstance(step.first, events.RequestOpened):
                    request = step.first.request.model_copy(update={"quorum": event.quorum})
                    step.first = step.first.model_copy(update={"request": request})
            case events.Decided():
                id = event.decision.request.id
                self._end(self._requests.pop(id, branch), ("request", id), event)
            case events.Ended():
                self._stop(branch, event)
            case _:
                branch.steps.append(Step(event, event))

    def _branch_for(self, event: Event) -> Branch:
        position = tuple(event.position)
        known = self._at.get(position)
        paused = known and known.ended and known.ended.status == "paused"
        if known and (paused or not position or not isinstance(event, events.Started)):
            return known
        # There is no start if the retention of the agent's first executions has passed.
        place = event.model_dump(include=PLACE - {"type"})
        started = event if isinstance(event, events.Started) else events.Started(**place)
        branch = self._at[position] = Branch(started, event.agent)
        parent = self._at.get(position[:-1]) if position else None
        if parent:
            parent.steps.append(branch)
        else:
            self.top.append(branch)
        return branch

    def _begin(self, branch: Branch, key: tuple[str, object], event: Event) -> None:
        branch.open[key] = step = Step(event)
        branch.steps.append(step)

    def _end(self, branch: Branch, key: tuple[str, object], event: Event) -> None:
        if step := branch.open.pop(key, None):
            step.last = event
        else:
            branch.steps.append(Step(event, event))

    def _note_prompt(self, branch: Branch, event: events.TurnEnded) -> None:
        if event.prompt and (step := branch.open.get(("turn", event.turn))):
            earlier = branch.prompts.get(event.agent)
            step.earlier_prompt = None if earlier == event.prompt else earlier
            branch.prompts[event.agent] = event.prompt

    def _stop(self, branch: Branch, event: events.Ended) -> None:
        branch.ended = event
        if event.status != "paused":
            branch.steps.append(Step(event, event))
        if not event.position:
            # A root that is terminated decides none of its requests, but nobody can answer them.
            for id, asker in self._requests.items():
                self._end(asker, ("request", id), event)
            self._requests = {}
