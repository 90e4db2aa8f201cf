"""What a chat window shows: the customer's messages, agents' texts and tool steps."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from batonpass.types import Call, Message, Request
from batonpass.web.chats import Chat

OUR_IDS = "batonpass-"
"""The prefix of each item's id, which tells it from a message that a browser has just made."""


@dataclass
class Said:
    """A message of the customer's."""

    id: str
    text: str
    files: list[str]
    message_id: str | None = None
    """The `id` with which it was said."""


@dataclass
class Text:
    id: str
    agent: str
    text: str = ""
    is_whole: bool = True


@dataclass
class Step:
    """A tool call. It is `unseen` while it may yet ask the customer, who first sees it then."""

    id: str
    tool: str
    arguments: dict[str, Any]
    state: Literal["unseen", "running", "asking", "done", "failed", "denied"] = "running"
    result: str | None = None
    request: Request | None = None
    """The latest request of this call that was put to the customer."""

    @property
    def has_ended(self) -> bool:
        return self.state in ("done", "failed", "denied")


Item = Said | Text | Step


def stored_items(chat: Chat, messages: Iterable[Message]) -> list[Item]:
    """The items of runs that have ended. The store has nothing of their subagents."""
    items: list[Item] = []
    steps: dict[str, Step] = {}
    for number, message in enumerate(messages):
        id = f"{OUR_IDS}{number}"
        if message.role == "user" and message.by is None:
            items.append(Said(id, message.text, [file.name for file in message.files]))
        elif message.role == "assistant":
            items += [Text(id, message.agent, message.text)] if message.text else []
            steps = {
                call.id: step_of(chat, f"{id}-{call.id}", call.name, arguments_of(call))
                for call in message.calls
                if chat._shows(call.name)
            }
            for step in steps.values():
                step.state = "failed"  # Unless a result follows that says otherwise.
            items += steps.values()
        elif message.role == "tool" and message.call_id in steps and not message.is_error:
            end_step(chat, steps[message.call_id], message.text)
    return items


def step_of(chat: Chat, id: str, tool: str, arguments: dict[str, Any]) -> Step:
    return Step(id, tool, arguments if chat._shows_arguments(tool) else {})


def end_step(chat: Chat, step: Step, result: str) -> None:
    step.state, step.result = "done", result if step.tool in chat.results else None


def arguments_of(call: Call) -> dict[str, Any]:
    try:
        arguments = json.loads(call.arguments, parse_constant=str)
    except ValueError:
        return {}
    return arguments if isinstance(arguments, dict) else {}


def details_of(request: Request) -> dict[str, Any]:
    """What a window needs, besides the prompt, to lay a request out."""
    fields = {"kind", "choices", "answer_schema", "data", "url", "expires_at"}
    return request.model_dump(mode="json", include=fields, exclude_none=True)
