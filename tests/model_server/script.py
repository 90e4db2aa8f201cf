"""What a test sees of a request, and what it can answer, in no provider's format."""

import json
from dataclasses import dataclass, field


@dataclass
class ToolCall:
    name: str
    arguments: dict | str = field(default_factory=dict)
    """Text is sent as it is, so it can be broken. In a request, always a dict."""
    id: str | None = None
    """None gets a fresh one."""

    @property
    def json(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass
class Turn:
    role: str
    """`user`, `assistant` or `tool`."""
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    reasoning: str = ""
    """What was echoed, and passed the server's checks."""
    call_id: str = ""
    """Of the call that a `tool` turn answers."""
    is_error: bool = False
    """Only Anthropic's format has this flag."""
    files: list[tuple[str, bytes]] = field(default_factory=list)
    """The media type and the bytes of each."""


@dataclass
class Request:
    format: str
    """`chat`, `responses` or `anthropic`."""
    model: str
    instructions: str
    messages: list[Turn]
    tools: list[str]
    """The names of those that may be called."""
    output_schema: dict | None
    body: dict
    headers: dict = field(default_factory=dict)
    """Their names are in lower case."""
    path: str = ""

    @property
    def last(self):
        return self.messages[-1]


@dataclass
class Reply:
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    reasoning: str = ""
    stop: str = "end"
    """`end`, `length` or `refusal`."""
    input_tokens: int = 10
    """Includes the two that follow."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 5


@dataclass
class Status:
    """An HTTP error. Without a body, it gets one in the format's own shape."""

    code: int
    body: dict | list | str | None = None
    headers: dict = field(default_factory=dict)


@dataclass
class Drop:
    """The connection closes with no response."""


@dataclass
class CutShort:
    """The stream stops after `events` events (by default half), cleanly or with a broken socket."""

    reply: Reply = field(default_factory=lambda: Reply("This answer never reaches its end."))
    events: int | None = None
    clean: bool = True


@dataclass
class StreamError:
    """Status 200, the start of a reply, and then the format's error event."""

    message: str = "The server had an error."
    code: str = "server_error"


@dataclass
class Raw:
    """Exactly these events, for one server's quirks. Text goes as it is, the rest as JSON."""

    events: list


def in_order(*answers):
    """A `respond` that gives these answers, one a request, and then repeats the last."""
    remaining = iter(answers)
    return lambda request: next(remaining, answers[-1])
