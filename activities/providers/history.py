"""Makes any transcript one that every provider accepts, whichever models wrote it."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from pydantic_core import from_json

from batonpass.types.messages import AssistantMessage, Call, Message, ToolResult

Item = dict[str, Any]

EMPTY = "(empty)"
"""Stands in for blank text, which several providers refuse."""


@dataclass(frozen=True)
class Result:
    call_id: str
    text: str
    is_error: bool

    @property
    def labelled(self) -> str:
        """For the formats that have no flag for an error."""
        unmarked = self.is_error and not self.text.lower().startswith("error")
        return f"Error: {self.text}" if unmarked else self.text


class Format(Protocol):
    def user_items(self, results: Sequence[Result], texts: Sequence[str]) -> list[Item]:
        """All that comes between two of the assistant's messages."""

    def assistant_items(self, text: str, calls: Sequence[Call], state: Any) -> list[Item]:
        """One message. `state` is what its reply asked to have echoed, or None."""


class History:
    """Messages in one wire format. A longer transcript only adds items, so caches hit.

    Reasoning is sealed with a digest of `origin`, and if `bound`, of every item that was sent
    before it. It is echoed only where that digest comes out the same.
    """

    def __init__(
        self, format: Format, messages: Iterable[Message], origin: object, *, bound: bool
    ) -> None:
        self.items: list[Item] = []
        self._format = format
        self._bound = bound
        self._digest = hashlib.sha256(_canonical(origin))
        self._used_ids: set[str] = set()
        self._unanswered: list[str] = []
        self._results: list[Result] = []
        self._texts: list[str] = []
        for message in messages:
            text = message.text if message.text.strip() else EMPTY
            if isinstance(message, AssistantMessage):
                self._add_assistant(message)
            elif isinstance(message, ToolResult):
                self._results.append(Result(self._unanswered.pop(0), text, message.is_error))
            else:
                self._texts.append(text)
        self._end_user_turn()

    def seal(self, state: Any) -> dict[str, Any]:
        """The `native` of the reply to these items."""
        return {"seal": self._digest.hexdigest()[:24], "state": state}

    def _add_assistant(self, message: AssistantMessage) -> None:
        text = message.text if message.text.strip() else ""
        if not text and not message.calls:
            return
        self._end_user_turn()
        repaired = [_repair(call) for call in message.calls]
        state = (message.native or {}).get("state")
        # A signature may cover the calls, so it does not survive their repair.
        if message.native != self.seal(state) or repaired != message.calls:
            state = None
        calls = [
            call.model_copy(update={"id": self._wire_id(call.provider_id if state else "")})
            for call in repaired
        ]
        self._unanswered = [call.id for call in calls]
        self._add(self._format.assistant_items(text, calls, state))

    def _wire_id(self, original: str) -> str:
        """Nine alphanumerics suit everyone. Reasoning may refer to the id it came with."""
        usable = re.fullmatch(r"(?!c\d{8}$)[A-Za-z0-9_-]{1,40}", original)
        keep = usable and original not in self._used_ids
        chosen = original if keep else f"c{len(self._used_ids):08}"
        self._used_ids.add(chosen)
        return chosen

    def _end_user_turn(self) -> None:
        if not self.items and not self._texts:
            self._texts = [EMPTY]  # The user must speak first.
        if self._results or self._texts:
            self._add(self._format.user_items(self._results, self._texts))
        self._results, self._texts = [], []

    def _add(self, items: list[Item]) -> None:
        self.items += items
        if self._bound:
            self._digest.update(_canonical(items))


def _repair(call: Call) -> Call:
    """Models write names and arguments that their own servers refuse to read back."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", call.name[:64]) or "unnamed"
    arguments = call.arguments if is_object(call.arguments) else "{}"
    return call.model_copy(update={"name": name, "arguments": arguments})


def is_object(arguments: str) -> bool:
    """Whether this is a JSON object that any server can read back."""
    try:
        value = from_json(arguments)
        json.dumps(value, allow_nan=False)
    except (ValueError, TypeError):
        return False
    return isinstance(value, dict)


def _canonical(value: object) -> bytes:
    return json.dumps(value, sort_keys=True).encode()
