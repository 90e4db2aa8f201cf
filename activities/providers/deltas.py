"""Finding a reply's text in each format's events, for a run that is streamed.

Thinking and the arguments of calls are left out. What is passed on is only a preview: the format's
own reader still makes the reply, and judges whether an event is an error.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from batonpass.activities.providers.transport import Events

Event = dict[str, Any]
Finder = Callable[[Event], Iterator[str]]


def passing_on(events: Events, format: str, on_text: Callable[[str], None] | None) -> Events:
    """The same events. On the way, the text in each goes to `on_text`."""
    finders: dict[str, Finder] = {"chat": _chat, "anthropic": _anthropic, "responses": _Responses()}
    return _Passing(events, finders[format], on_text) if on_text else events


@dataclass
class _Passing:
    """Not a generator, which would need closing, since a reader stops before the end."""

    events: Events
    find: Finder
    on_text: Callable[[str], None]

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        event = await anext(self.events)
        for text in self.find(event):
            self.on_text(text)
        return event


def _chat(chunk: Event) -> Iterator[str]:
    for choice in chunk.get("choices") or ():
        content = not choice.get("index") and (choice.get("delta") or {}).get("content")
        if isinstance(content, str):
            yield content
        elif content:  # Mistral sends a list of parts, of which some are its thinking.
            yield from (part["text"] for part in content if part["type"] == "text")


def _anthropic(event: Event) -> Iterator[str]:
    part = event.get("content_block") or event.get("delta") or {}
    if part.get("type") in ("text", "text_delta") and part.get("text"):
        yield part["text"]


class _Responses:
    """Commentary is held back, since it is no part of a reply that also has a final answer."""

    def __init__(self) -> None:
        self._is_commentary = self._has_text = False
        self._separator = ""

    def __call__(self, event: Event) -> Iterator[str]:
        match event.get("type"):
            case "response.output_item.added":
                self._is_commentary = (event.get("item") or {}).get("phase") == "commentary"
                self._separator = "\n\n" if self._has_text else ""
            case "response.output_text.delta" if not self._is_commentary and event.get("delta"):
                yield self._separator + event["delta"]
                self._separator, self._has_text = "", True
