"""Who may approve a call, and the votes that count towards its quorum."""

import hashlib
import json
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Annotated, Any, Self

from pydantic import Field, StrictBool, StrictInt, model_validator

from batonpass.types.base import Json, JsonObject, Strict, Wire

Name = Annotated[str, Field(min_length=1, max_length=200)]
Names = Annotated[list[Name], Field(max_length=200)]
Duration = Annotated[timedelta, Field(gt=timedelta(0), le=timedelta(seconds=3e9))]

NEEDS_NEWER_WORKER = (
    "This call did not run. It has approvers, whom a worker of batonpass 0.1 cannot check."
)
"""The result that such a worker finds in a call, so that it never asks just anybody."""


class Person(Strict):
    """Someone whom your service has signed in. Ids and groups are compared exactly."""

    id: Name
    groups: Names = []


class Approvers(Strict):
    """Who may answer a request, and how many of them must say yes.

    Only a signed answer counts for such a request. One no from any of them rejects it.
    """

    groups: Names = []
    """A member of any of these may answer."""
    people: Names = []
    """The ids of others who may answer."""
    quorum: StrictInt = Field(default=1, ge=1, le=20)
    """How many different people must say yes."""
    exclude_user: StrictBool = False
    """The run's own `user` may not answer, whatever their groups."""
    remind_every: Duration | None = None
    """How often the `on_reminder` hook fires while the request waits."""
    escalate_after: Duration | None = None
    """After this long, the escalation's groups and people may answer too."""
    escalation_groups: Names = []
    escalation_people: Names = []

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if not (self.groups or self.people):
            raise ValueError("name the groups or the people who may approve")
        if not self.groups and len(set(self.people)) < self.quorum:
            raise ValueError(f"a quorum of {self.quorum} needs at least as many people")
        if bool(self.escalate_after) != bool(self.escalation_groups or self.escalation_people):
            raise ValueError("escalate_after goes with escalation_groups or escalation_people")
        return self


class Vote(Wire):
    """One person's answer, whose signature a worker has verified."""

    person: Person
    ok: bool
    at: datetime
    reason: str | None = None
    data: Json = None
    edits: JsonObject | None = None
    """The arguments that this person replaced, as they wrote them."""
    token: str = ""
    """The signed answer. It fits only its own request, so it is no secret."""
    key: str | None = None
    """The answer's `key`."""


class Quorum(Wire):
    """Who may answer one request, and who has so far."""

    approvers: list[Approvers]
    """Each must be met. There are several only if one call starts several guarded agents."""
    user: str | None = None
    """The run's `user`."""
    votes: list[Vote] = []
    escalated: list[int] = []
    """Which of `approvers` have escalated."""
    seed: str = ""
    """Stands for the call. The request's id is a digest of this and of what the request shows."""

    def why_not(self, person: Person) -> str | None:
        """Why this person's answer would not count, or None if they are among the approvers."""
        if person.id == self.user and any(each.exclude_user for each in self.approvers):
            return f"{person.id} is the run's own user, who may not answer this request"
        if not any(self._is_named(person, index) for index in range(len(self.approvers))):
            names = (self._names(index) for index in range(len(self.approvers)))
            return f"{person.id} may not answer this request, which is for {' and '.join(names)}"
        return None

    def vote_of(self, person: Person) -> Vote | None:
        """The vote that this person has already cast, if any."""
        return next((vote for vote in self.votes if vote.person.id == person.id), None)

    def afresh(self, approvers: list[Approvers], editor: Vote) -> "Quorum":
        """The count for edited arguments, in which only the editor has said yes."""
        escalated = self.escalated if approvers == self.approvers else []
        quorum = Quorum(approvers=approvers, user=self.user, escalated=escalated)
        quorum.votes = [] if quorum.why_not(editor.person) else [editor]
        return quorum

    def is_met(self, data: Any = None) -> bool:
        """Whether enough people have said yes with this `data`, which an approval has none of."""
        return not any(self._missing(data))

    @property
    def yes(self) -> list[str]:
        """The ids of the people who have said yes."""
        return [vote.person.id for vote in self.votes if vote.ok]

    @property
    def needed(self) -> str:
        """Who must still say yes, such as "1 more of group finance". Empty once it is met."""
        answers = [vote.data for vote in self.votes if vote.ok] or [None]
        missing = min(map(self._missing, answers), key=sum)
        more = " more" if self.yes else ""
        text = " and ".join(f"{n}{more} of {self._names(i)}" for i, n in enumerate(missing) if n)
        is_barred = self.user and any(each.exclude_user for each in self.approvers)
        return f"{text}, but not {self.user}" if text and is_barred else text

    def _missing(self, data: Any) -> list[int]:
        agreeing = [vote.person for vote in self.votes if vote.ok and vote.data == data]
        people = [person for person in agreeing if not self.why_not(person)]
        return [
            max(0, each.quorum - len({p.id for p in people if self._is_named(p, index)}))
            for index, each in enumerate(self.approvers)
        ]

    def _entitled(self, index: int) -> tuple[Sequence[str], Sequence[str]]:
        each = self.approvers[index]
        if index in self.escalated:
            return each.groups + each.escalation_groups, each.people + each.escalation_people
        return each.groups, each.people

    def _is_named(self, person: Person, index: int) -> bool:
        groups, people = self._entitled(index)
        return person.id in people or not set(groups).isdisjoint(person.groups)

    def _names(self, index: int) -> str:
        groups, people = self._entitled(index)
        return " or ".join([*(f"group {name}" for name in groups), *people])


def fingerprint(value: Any) -> str:
    """The SHA-256 of a JSON value, whatever the order of its keys and whether 5 is written 5.0."""
    text = json.dumps(_plain(value), sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_plain(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
