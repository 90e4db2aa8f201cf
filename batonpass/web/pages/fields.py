"""One control of a form, and how what was typed into it becomes a JSON value."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from batonpass.web.pages.text import as_json, has_invisible

Control = Literal[
    "text", "long", "lines", "number", "integer", "decimal", "date", "datetime",
    "one", "several", "json", "remove",
]  # fmt: skip
Path = tuple[str | int, ...]

NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
LONG_TEXT = 70
YES_OR_NO: list[tuple[str, Any]] = [("Yes", True), ("No", False)]


@dataclass
class Field:
    path: Path
    """Where its value belongs."""
    label: str
    control: Control
    options: list[tuple[str, Any]] = field(default_factory=list)
    """Labels and values. A form sends an option's index, which no browser can alter."""
    help: str = ""
    required: bool = True
    name: str = ""
    initial: list[str] = field(default_factory=list)
    typed: list[str] = field(default_factory=list)
    error: str | None = None

    @property
    def text(self) -> str:
        return self.typed[0] if self.typed else ""

    @property
    def is_changed(self) -> bool:
        return self.text != (self.initial[0] if self.initial else "")

    def start_with(self, value: Any) -> "Field":
        if self.options:
            chosen = value if self.control == "several" and isinstance(value, list) else [value]
            self.initial = [str(n) for n, (_, each) in enumerate(self.options) if each in chosen]
        elif self.control == "lines" and isinstance(value, list):
            self.initial = ["\n".join(map(str, value))]
        else:
            is_text = isinstance(value, str) and self.control != "json"
            self.initial = [value if is_text else as_json(value)]
        self.typed = self.initial
        return self

    def take(self, sent: Sequence[str]) -> None:
        # Browsers send each line break as CR LF.
        self.typed = [each.replace("\r\n", "\n") for each in sent]

    def value(self) -> Any:
        """Raises `ValueError`, with a sentence for the person who typed it."""
        text = self.text.strip()
        match self.control:
            case "one" | "several":
                chosen = [each for n, (_, each) in enumerate(self.options) if str(n) in self.typed]
                if self.control == "one" and len(chosen) != 1:
                    raise ValueError("Choose one of these.")
                return chosen[0] if self.control == "one" else chosen
            case "number" | "integer" | "decimal":
                return self._number(text)
            case "lines":
                return [line.strip() for line in text.split("\n") if line.strip()]
            case "json":
                return _parse_json(text)
            case _:
                return self.text

    def _number(self, text: str) -> int | float | str:
        is_whole = re.fullmatch(r"[-+]?[0-9]{1,100}", text)
        if self.control == "integer" and not is_whole:
            raise ValueError("Write a whole number, such as 12.")
        if not (NUMBER.fullmatch(text) and math.isfinite(float(text))):
            raise ValueError("Write a number with a point and no commas, such as 1250.50.")
        if self.control == "decimal":
            return text  # As text, it keeps its digits.
        return int(text) if is_whole else float(text)


def control_for_text(text: str) -> Control:
    """A box for text would drop or hide some characters, so such a text is edited as JSON."""
    if has_invisible(text) or "\r" in text:
        return "json"
    return "long" if "\n" in text or len(text) > LONG_TEXT else "text"


def _parse_json(text: str) -> Any:
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        raise ValueError(f"This must be JSON: {error}.") from None
    return value
