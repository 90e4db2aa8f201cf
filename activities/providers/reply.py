"""What every provider does with a reply that it has read, before a run sees it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from batonpass.agents.model import ModelReply
from batonpass.types.errors import ModelError
from batonpass.types.messages import Call
from batonpass.types.usage import Usage

Stop = Literal["end", "length", "refusal"]


@dataclass
class RawReply:
    """A reply as it was read, before its text is made safe to store."""

    text: str = ""
    calls: list[dict[str, str]] = field(default_factory=list)
    """The fields of each `Call`."""
    usage: Usage = field(default_factory=Usage)
    stop: Stop = "end"
    announces_calls: bool = False
    """Whether the provider said that the model stopped in order to call tools."""
    state: Any = None
    """Reasoning to send back. It is passed to `assistant_items` while the provider accepts it."""
    id: str | None = None
    model: str | None = None

    def finish(self, digest: str) -> ModelReply:
        """The reply to hand on. `digest` identifies the request that its reasoning belongs to."""
        parts = [self.text, self.calls, self.state, self.id, self.model]
        # Going through UTF-16 joins a surrogate pair that was split between events, and replaces
        # a lone half.
        encoded = json.dumps(parts, ensure_ascii=False).encode("utf-16", "surrogatepass")
        text, calls, state, response_id, model = json.loads(encoded.decode("utf-16", "replace"))
        if self.stop == "end" and self.announces_calls and not calls:
            raise ModelError("the reply stopped for a tool call, but has none", retryable=True)
        return ModelReply(
            text=without_thinking(text),
            calls=[Call(**call | {"arguments": self._arguments(call)}) for call in calls],
            usage=self.usage,
            stop=self.stop,
            # Reasoning that was cut off is unsigned, or lacks the item that must follow it.
            native={"seal": digest, "state": state} if state and self.stop == "end" else None,
            response_id=response_id,
            response_model=model,
        )

    def _arguments(self, call: Mapping[str, str]) -> str:
        """A finished call with nothing written takes no arguments."""
        written = call["arguments"]
        return "{}" if self.stop == "end" and not written.strip() else written


def without_thinking(text: str) -> str:
    """Remove the `<think>` block that open-weight models write before their answer."""
    if text.lstrip().startswith("<think>"):
        return text.partition("</think>")[2].lstrip()
    # Some chat templates put the opening tag in the prompt, so the reply has only the closing one.
    closing = re.search(r"^</think>\r?$", text, re.MULTILINE)
    if closing and "<think>" not in text[: closing.start()]:
        return text[closing.end() :].lstrip()
    return text


def output_tokens(usage: Mapping[str, Any], input_field: str, output_field: str) -> int:
    """Gemini and some others count thinking tokens only in the total."""
    stated: int = usage.get(output_field) or 0
    rest: int = (usage.get("total_tokens") or 0) - (usage.get(input_field) or 0)
    return max(stated, rest)
