"""Spans for model calls and tools."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from batonpass.agents.model import Model, ModelReply, ModelRequest
from batonpass.types.activities import Caller, ToolInput, ToolOutcome


@contextmanager
def chat(
    caller: Caller, model: Model, request: ModelRequest
) -> Iterator[Callable[[ModelReply], None]]:
    yield lambda reply: None


@contextmanager
def tool(given: ToolInput) -> Iterator[Callable[[ToolOutcome], None]]:
    yield lambda outcome: None
