"""From a log, which is the full record, to the messages that a model is shown."""

from collections.abc import Iterator, Sequence

from batonpass.types.messages import (
    AssistantMessage,
    Call,
    Entry,
    Message,
    Summary,
    ToolResult,
    UserMessage,
)

OURS = "batonpass"
"""Who a message is by, when it is neither a user's nor a model's."""


def view(log: Sequence[Entry]) -> list[Message]:
    summary, start = last_summary(log)
    messages: list[Message] = [UserMessage(text=summary.text, by=OURS)] if summary else []
    messages += _paired(entry for entry in log[start:] if not isinstance(entry, Summary))
    if not messages or isinstance(messages[-1], AssistantMessage):
        messages.append(UserMessage(text="Continue.", by=OURS))
    return messages


def last_summary(log: Sequence[Entry]) -> tuple[Summary | None, int]:
    """The summary in force, and where the entries that it does not stand for begin."""
    for at in reversed(range(len(log))):
        if isinstance(summary := log[at], Summary):
            return summary, max(0, at - summary.keep)
    return None, 0


def _paired(messages: Iterator[Message]) -> Iterator[Message]:
    """Each call followed by one result. A conversation may hold a run that stopped between them."""
    waiting: dict[str, Call] = {}
    for message in messages:
        if isinstance(message, ToolResult):
            if waiting.pop(message.call_id, None):
                yield message
            continue
        yield from map(_unanswered, waiting.values())
        waiting = {c.id: c for c in message.calls} if isinstance(message, AssistantMessage) else {}
        yield message
    yield from map(_unanswered, waiting.values())


def _unanswered(call: Call) -> ToolResult:
    text = "The run stopped before this call's result was recorded."
    return ToolResult(call_id=call.id, name=call.name, text=text, is_error=True)
