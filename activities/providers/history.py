"""Makes any transcript one that every provider accepts, whichever models wrote it."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from pydantic_core import from_json

from batonpass.activities.providers.files import placeholder
from batonpass.agents.model import ModelRequest
from batonpass.types.errors import ModelError
from batonpass.types.files import Attachment
from batonpass.types.messages import AssistantMessage, Call, Message

Item = dict[str, Any]

EMPTY = "(empty)"
"""Stands in for blank text, which several providers refuse."""
_JSON = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=placeholder)


@dataclass(frozen=True)
class Result:
    call_id: str
    name: str
    text: str
    is_error: bool
    files: Sequence[Attachment] = ()

    @property
    def labelled(self) -> str:
        """For the formats that have no flag for an error."""
        unmarked = self.is_error and not self.text.lower().startswith("error")
        return f"Error: {self.text}" if unmarked else self.text

    @property
    def files_heading(self) -> str:
        """For the formats that take a tool's files only in a user's message."""
        return f"The files that {self.name} returned in call {self.call_id}:"


class Format(Protocol):
    def user_items(
        self, results: Sequence[Result], texts: Sequence[str], files: Sequence[Attachment]
    ) -> list[Item]:
        """All that comes between two of the assistant's messages. `files` go with the texts."""

    def assistant_items(self, text: str, calls: Sequence[Call], state: Any) -> list[Item]:
        """One message. `state` is what its reply asked to have echoed, or None."""


class History:
    """A transcript in one wire format, kept from turn to turn so each message is encoded once.

    A longer transcript only adds items at the end, so the provider's prompt cache keeps hitting.

    Each reply's reasoning is stored with a digest of `origin`, which names the model. If `bound`,
    the digest also covers every item that was sent before it. The reasoning is sent back only
    while that digest comes out the same.
    """

    def __init__(self, format: Format, origin: object, *, bound: bool) -> None:
        self._format, self._origin, self._bound = format, origin, bound
        self._messages: list[Message] = []
        self._encoded = bytearray()
        """The items up to the assistant's last, each followed by a comma."""
        self._digest = hashlib.sha256(_canonical(origin))
        self._used_ids: set[str] = set()
        self._unanswered: list[Call] = []
        self._results: list[Result] = []
        self._texts: list[str] = []
        self._files: list[Attachment] = []

    @classmethod
    def of(cls, request: ModelRequest, format: Format, origin: object, *, bound: bool) -> "History":
        """The request's messages, built on the last turn's history if they continue it."""
        history: History | None = request.memo.pop("history", None)
        if not (history and history._leads_to(request.messages, origin)):
            history = cls(format, origin, bound=bound)
        history._extend_to(request.messages)
        request.memo["history"] = history
        return history

    def _leads_to(self, messages: Sequence[Message], origin: object) -> bool:
        # This is quick, since a list compares its items by identity first.
        return origin == self._origin and messages[: len(self._messages)] == self._messages

    def _extend_to(self, messages: Sequence[Message]) -> None:
        for message in messages[len(self._messages) :]:
            text = message.text if message.text.strip() else EMPTY
            if message.role == "assistant":
                self._add_assistant(message)
            elif message.role == "tool":
                call = self._unanswered.pop(0)
                self._results.append(
                    Result(call.id, call.name, text, message.is_error, message.files)
                )
            else:
                self._texts.append(text)
                self._files += message.files
            self._messages.append(message)

    def between(self, before: bytes, after: bytes) -> bytes:
        """The items as JSON, without brackets. The whole is copied only once."""
        return b"".join([before, self._encoded, encode(self._user_turn())[1:-1], after])

    def digest(self) -> str:
        """The digest to store with the reasoning of a reply to these items."""
        digest = self._digest.copy()
        if self._bound:
            digest.update(_canonical(self._user_turn()))
        return digest.hexdigest()[:24]

    def _add_assistant(self, message: AssistantMessage) -> None:
        text = message.text if message.text.strip() else ""
        if not text and not message.calls:
            return
        repaired = [_repair(call) for call in message.calls]
        native = message.native or {}
        state = native.get("state")
        # A signature may cover the calls, so it does not survive their repair.
        if state and (native.get("seal") != self.digest() or repaired != message.calls):
            state = None
        calls = [
            call.model_copy(update={"id": self._wire_id(call.provider_id if state else "")})
            for call in repaired
        ]
        self._unanswered = list(calls)
        self._add(self._user_turn())
        self._add(self._format.assistant_items(text, calls, state))
        self._results, self._texts, self._files = [], [], []

    def _wire_id(self, original: str) -> str:
        """Every provider accepts nine alphanumerics. Reasoning may refer to the original id."""
        usable = re.fullmatch(r"(?!c\d{8}$)[A-Za-z0-9_-]{1,40}", original)
        keep = usable and original not in self._used_ids
        chosen = original if keep else f"c{len(self._used_ids):08}"
        self._used_ids.add(chosen)
        return chosen

    def _user_turn(self) -> list[Item]:
        """The items since the assistant last spoke. There is always at least one."""
        texts = self._texts if self._texts or self._results else [EMPTY]
        return self._format.user_items(self._results, texts, self._files)

    def _add(self, items: list[Item]) -> None:
        self._encoded += encode(items)[1:-1] + b","
        if self._bound:
            self._digest.update(_canonical(items))


def _repair(call: Call) -> Call:
    """Models write names and arguments that their own servers refuse to read back."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", call.name[:64]) or "unnamed"
    arguments = call.arguments if is_object(call.arguments) else "{}"
    if (name, arguments) == (call.name, call.arguments):
        return call
    return call.model_copy(update={"name": name, "arguments": arguments})


def is_object(arguments: str) -> bool:
    """Whether this is a JSON object that any server can read back."""
    try:
        value = from_json(arguments)
        _JSON.encode(value)
    except (ValueError, TypeError):
        return False
    return isinstance(value, dict)


def encode(value: object) -> bytes:
    try:
        return _JSON.encode(value).encode(errors="replace")
    except (TypeError, ValueError) as error:
        raise ModelError(f"the model's settings or a tool's schema is not JSON: {error}") from None


def _canonical(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, default=lambda data: data.file.id).encode()
