"""Driving a run from outside: each of these is both a signal and an update."""

from typing import Literal, Self

from pydantic import Field, StrictBool, model_validator

from batonpass.types.base import Strict, Wire
from batonpass.types.budget import Budget
from batonpass.types.files import Attachments, SentFiles
from batonpass.types.requests import Decision, Request

MAX_MESSAGE_CHARS = 100_000
CLOSED = " is closed"
"""How the refusal of a command ends, if its agent takes no more of them."""


class Addressed(Strict):
    to: list[int] = Field(default=[], max_length=50)
    """The position of a task below this run, for an agent that has no open workflow."""


class InboxMessage(Wire):
    """A message in an inbox."""

    text: str
    files: Attachments = []
    wake: bool = True
    by: str | None = None
    reopen: bool = False
    message_id: str | None = None


class Once(Addressed):
    """A command that must not take effect twice."""

    id: str | None = Field(default=None, max_length=200)
    """A second delivery with this id is dropped."""


class Send(Once):
    text: str = Field(max_length=MAX_MESSAGE_CHARS)
    """It may be empty if there are files."""
    files: SentFiles = []
    wake: StrictBool = True
    withdraw: StrictBool = False
    """Also reject the open requests of this agent and those under it."""
    by: str | None = Field(default=None, max_length=200)
    reopen: StrictBool = False
    """As a signal to a run that has just answered and is ending, make it go on and read this."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.text or self.files):
            raise ValueError("text: a message needs at least 1 character, or a file")
        return self


class Spawn(Addressed):
    agent: str = Field(min_length=1, max_length=200)
    input: str | None = Field(default=None, min_length=1, max_length=MAX_MESSAGE_CHARS)
    files: SentFiles = []
    task_id: str | None = Field(default=None, min_length=1, max_length=100)
    """Spawning twice with one id gives the same agent."""
    budget: Budget = Budget()


class Receipt(Wire):
    """What became of an answer, a message or another command to a run."""

    outcome: Literal["accepted", "refused", "elsewhere", "queued"] = "accepted"
    """`elsewhere`: ask `run_id`, which is open. `queued`: no worker replied; it was signalled."""
    cause: str | None = None
    decision: Decision | None = None
    request: Request | None = None
    """In place of `decision`, if the answer was a vote and the request waits for more."""
    run_id: str | None = None
    position: list[int] = []
