"""What happens in a tree of agents, as `Run.events` yields it."""

from datetime import datetime
from operator import not_
from typing import Annotated, Literal

from pydantic import Field

from batonpass.types.approvers import Quorum, Vote
from batonpass.types.base import Json, JsonObject, Wire, tag
from batonpass.types.checkpoint import EndStatus
from batonpass.types.files import Attachments, when_any
from batonpass.types.messages import Call
from batonpass.types.requests import Decision, Request
from batonpass.types.result import TaskInfo
from batonpass.types.steps import Mode
from batonpass.types.usage import Usage

__all__ = [
    "Decided", "Ended", "Escalated", "Event", "HandedOff", "MessageRead", "RequestOpened",
    "SignalIgnored", "Stalled", "Started", "TextDelta", "TextReset", "ToolDeferred", "ToolEnded",
    "ToolStarted", "TurnEnded", "TurnStarted", "Voted", "Waiting", "WasReset",
]  # fmt: skip


class BaseEvent(Wire):
    """The fields that every event has."""

    id: str = ""
    """Pass it as `after` to go on from here."""
    at: datetime
    run_id: str
    agent: str
    position: list[int] = []
    """The task numbers from the root down to this agent."""


class Started(BaseEvent):
    """A run or a task has started."""

    type: Literal["started"] = tag("started")
    input: str | None = None
    files: Attachments = []
    task_id: str | None = None
    mode: Mode | None = None
    resumed: bool = False
    """From a checkpoint: a retry, a fork, or a task that was parked."""
    long_lived: bool = False
    priority: int | None = None
    message_id: str | None = None
    """The `id` that `client.say` gave the message."""


class MessageRead(BaseEvent):
    """A turn has read a message that was sent to the agent."""

    type: Literal["message"] = tag("message")
    text: str
    files: Attachments = []
    by: str | None = None
    message_id: str | None = None
    """The `id` that `client.say` gave the message."""


class Waiting(BaseEvent):
    """The run waits for its conversation, which another run has."""

    type: Literal["waiting"] = tag("waiting")
    holder: str
    """The run that has the conversation."""


class HandedOff(BaseEvent):
    """`agent` has taken over from `from_agent`."""

    type: Literal["handoff"] = tag("handoff")
    from_agent: str


class TurnStarted(BaseEvent):
    """The model is being called."""

    type: Literal["turn_started"] = tag("turn_started")
    turn: int


class TextDelta(BaseEvent):
    """More of the reply, in a streamed run. Its id is that of the event before it."""

    type: Literal["text_delta"] = tag("text_delta")
    turn: int
    text: str


class TextReset(BaseEvent):
    """Drop this turn's text so far, in a streamed run. Its id is that of the event before it."""

    type: Literal["text_reset"] = tag("text_reset")
    turn: int


class TurnEnded(BaseEvent):
    """The model has replied, or the turn has failed with `error`."""

    type: Literal["turn_ended"] = tag("turn_ended")
    turn: int
    model: str = ""
    text: str = ""
    calls: list[Call] = []
    usage: Usage = Usage()
    compacted: bool = False
    """`text` is a summary of older turns, and the turn itself comes next."""
    refused_files: Annotated[list[str], when_any()] = []
    """The names of files that the provider refused, so that the model replied without them."""
    error: str | None = None
    streamed: bool = Field(default=False, exclude_if=not_)
    """The turn's deltas, since its last reset, add up to `text`."""
    cut: bool = Field(default=False, exclude_if=not_)
    """The agent was stopped during a streamed reply, and `text` is as far as it had come."""
    prompt: str = Field(default="", exclude_if=not_)
    """A digest of the instructions and tools that the model was sent. 0.1.0 recorded none."""
    prompt_key: str | None = Field(default=None, exclude_if=not_)
    """Set if the worker kept their text, which `Client.read_prompt` gives."""


class ToolStarted(BaseEvent):
    """A tool call has been scheduled for a worker."""

    type: Literal["tool_started"] = tag("tool_started")
    call_id: str
    tool: str
    arguments: JsonObject = {}


class ToolDeferred(BaseEvent):
    """A tool has returned, and its call waits for an outside job or for a time."""

    type: Literal["tool_deferred"] = tag("tool_deferred")
    call_id: str
    tool: str
    job: str | None = None
    until: datetime | None = None
    """When the job expires, or the sleep ends."""


class ToolEnded(BaseEvent):
    """A tool call has an outcome."""

    type: Literal["tool_ended"] = tag("tool_ended")
    call_id: str
    tool: str
    status: Literal["ok", "error", "invalid", "asking", "unknown"]
    """`invalid`: it was turned down or stopped before it began. `unknown`: it may have run."""
    text: str = ""
    files: Attachments = []
    artifacts: Annotated[list[str], when_any()] = []
    """The names of those that the call wrote."""


class RequestOpened(BaseEvent):
    """A request is open, and people can answer it."""

    type: Literal["request"] = tag("request")
    request: Request


class Voted(BaseEvent):
    """One of a request's approvers has answered. If that settles it, a `Decided` follows."""

    type: Literal["vote"] = tag("vote")
    request_id: str
    vote: Vote
    quorum: Quorum
    """With this vote: `quorum.yes` has who has said yes, and `quorum.needed` who is missing."""


class Escalated(BaseEvent):
    """A request has waited for its `escalate_after`, so more people may answer it."""

    type: Literal["escalation"] = tag("escalation")
    request_id: str
    quorum: Quorum


class Decided(BaseEvent):
    """A request has ended, by an answer or in any other way."""

    type: Literal["decision"] = tag("decision")
    decision: Decision


class SignalIgnored(BaseEvent):
    """A signal or an update had no effect, for the reason in `cause`."""

    type: Literal["ignored"] = tag("ignored")
    name: str
    cause: str
    by: str | None = None
    """Who the answer or the message said that it was from."""
    request_id: str | None = None
    """The request that it meant to answer."""


class Stalled(BaseEvent):
    """A worker could not advance the workflow. Temporal keeps trying."""

    type: Literal["stalled"] = tag("stalled")
    cause: str


class WasReset(BaseEvent):
    """The workflow was reset in Temporal to this point, and goes on from here as a fork."""

    type: Literal["reset"] = tag("reset")
    reason: str | None = None


class Ended(BaseEvent):
    """A run or a task has stopped. `reason` says why, unless it is done."""

    type: Literal["ended"] = tag("ended")
    status: EndStatus | Literal["terminated"]
    output: Json = None
    reason: str | None = None
    tasks: list[TaskInfo] = []
    """Those that it never started, such as a plan's skipped ones."""


Event = Annotated[
    Started
    | MessageRead
    | Waiting
    | HandedOff
    | TurnStarted
    | TextDelta
    | TextReset
    | TurnEnded
    | ToolStarted
    | ToolDeferred
    | ToolEnded
    | RequestOpened
    | Voted
    | Escalated
    | Decided
    | SignalIgnored
    | Stalled
    | WasReset
    | Ended,
    Field(discriminator="type"),
]
"""Any kind of event. Test its `type` to learn which."""
