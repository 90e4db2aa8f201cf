"""The protocol that a model provider implements."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeGuard, runtime_checkable

from batonpass.agents.context import RunContext
from batonpass.types.files import Attachment
from batonpass.types.messages import Call, Message
from batonpass.types.usage import Usage


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    """How an agent's model is called. What is left as None is left to the provider."""

    temperature: float | None = None
    top_p: float | None = None
    max_output_tokens: int | None = None
    """The longest reply. No tool call runs from a reply that is cut off at this limit."""
    parallel_tool_calls: bool = True
    """If false, the model is asked for one call a turn, and any more run one by one."""
    max_attempts: int = 8
    """How often an unavailable model is tried, before the next fallback or the run's failure."""
    extra: Mapping[str, Any] = field(default_factory=dict)
    """Merged into the request's body, for what only one provider has."""
    stream: bool = True
    """If false, the provider is asked for each reply whole, for a server that cannot stream."""


@dataclass(frozen=True)
class ToolSpec:
    """A tool as a model sees it. `parameters` is the JSON Schema of its arguments."""

    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class ModelRequest:
    """All that a model is told in one turn, in no provider's format."""

    agent: str
    """The name of the agent whose turn this is."""
    instructions: str
    messages: Sequence[Message]
    """Each call is followed by its one result, in order. The last is never the assistant's."""
    tools: Sequence[ToolSpec] = ()
    settings: ModelSettings = ModelSettings()
    output_schema: dict[str, Any] | None = None
    """The JSON Schema, always of an object, that a final answer must fit."""
    memo: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """Lasts while the worker caches this run's transcript, for work that a later turn can reuse."""
    on_text: Callable[[str], None] | None = field(default=None, compare=False, repr=False)
    """Call it, on the event loop, with each new piece of the reply's text. It returns at once.

    It is None unless the run is streamed and the model has the attribute `streams = True`.
    """
    context: RunContext = field(default_factory=RunContext, compare=False, repr=False)
    """The run that the turn belongs to. The built-in providers send none of it."""
    _files: Mapping[str, bytes] = field(default_factory=dict, compare=False, repr=False)

    def read(self, file: Attachment) -> bytes:
        """The bytes of one of the `files` of these messages. Only a model can read them."""
        if file.id not in self._files:
            raise LookupError(f"{file.name} is not loaded. Files are read only for a model's call.")
        return self._files[file.id]


@dataclass(frozen=True, kw_only=True)
class ModelReply:
    """What a model answered: text, tool calls or both."""

    text: str = ""
    calls: Sequence[Call] = ()
    usage: Usage = field(default_factory=Usage)
    """Only the token counts are read."""
    stop: Literal["end", "length", "refusal"] = "end"
    """After `length` or `refusal`, no call is run."""
    native: dict[str, Any] | None = None
    """Comes back in later requests as `AssistantMessage.native`."""
    response_id: str | None = None
    response_model: str | None = None


@runtime_checkable
class Model(Protocol):
    """Any object with a `name` and an async `complete` can be an agent's model.

    To stream its replies, it also sets `streams = True` and calls `ModelRequest.on_text`.

    Objects with the same `name` share rate limits if they have the same `rate_limit_key`, an
    optional attribute of any hashable value. Without one, each object has limits of its own.
    """

    @property
    def name(self) -> str:
        """`PROVIDER:MODEL`. It is recorded in history, so it must hold no secret."""

    async def complete(self, request: ModelRequest) -> ModelReply:
        """Make one attempt, and raise `ModelError` if it fails."""


ModelFunction = Callable[[RunContext], str | Model | Awaitable[str | Model]]
"""Chooses the model for a run, such as its tenant's. It is called in each turn."""


def is_model_function(choice: object) -> TypeGuard[ModelFunction]:
    return callable(choice) and not isinstance(choice, Model)
