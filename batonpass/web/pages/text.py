"""Values as a person reads them. A model's text stays text, and hides nothing."""

import json
import re
import unicodedata
from datetime import UTC, datetime
from typing import Any

from markupsafe import Markup, escape

_NOT_PLAIN = re.compile(r"\r(?!\n)|[^\x20-\x7e\n\r\t]")
_HIDDEN_CATEGORIES = ("Cc", "Cf", "Cs", "Zl", "Zp")
# Fillers, blanks and variation selectors draw nothing, although Unicode files them as letters,
# symbols and marks.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0000-\U000e0fff]"
)
_UNITS = (("day", 86_400), ("hour", 3_600), ("minute", 60))


def _replace_invisible(text: str, pattern: str) -> str:
    def replace(found: re.Match[str]) -> str:
        character, before = found[0], text[max(found.start() - 1, 0)]
        if character == "\ufe0f" and unicodedata.category(before) == "So":
            return character  # It only asks for the emoji before it in colour.
        if unicodedata.category(character) in _HIDDEN_CATEGORIES or _BLANK.match(character):
            return pattern.format(ord(character))
        return character

    return _NOT_PLAIN.sub(replace, text)


def spelt_out(value: Any) -> Any:
    """Names each invisible character. Everything that a template prints goes through this."""
    if value is None:
        return ""
    if isinstance(value, str) and not isinstance(value, Markup):
        return _replace_invisible(value, "[U+{:04X}]")
    return value


def marked(text: str) -> Markup:
    """Escaped, with each invisible character named and highlighted."""
    mark = '<mark class="invisible" title="An invisible character">U+{:04X}</mark>'
    return Markup(_replace_invisible(str(escape(text)), mark))


def has_invisible(text: str) -> bool:
    return _replace_invisible(text, "") != text


def as_json(value: Any) -> str:
    """Indented, and with escapes for invisible characters, so that it can be edited."""
    text = json.dumps(value, indent=2, ensure_ascii=False)
    return json.dumps(value, indent=2) if has_invisible(text) else text


def in_words(name: object) -> str:
    """`order_id` as "Order id"."""
    words = str(name).replace("_", " ").strip() or str(name)
    return words[:1].upper() + words[1:]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    for unit, length in _UNITS:
        if seconds >= length:
            return counted(int(seconds // length), unit)
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"


def from_now(moment: datetime) -> str:
    """Such as "5 minutes ago" or "in 2 days". The script keeps it current."""
    seconds = (moment - datetime.now(UTC)).total_seconds()
    if abs(seconds) < 60:
        return "in under a minute" if seconds > 1 else "just now"
    return f"in {duration(seconds)}" if seconds > 0 else f"{duration(-seconds)} ago"


def is_web_address(url: str) -> bool:
    """Whether it may be a link. A `javascript:` address may not."""
    return bool(re.match(r"https?://[^\s/]", url, re.IGNORECASE)) and not has_invisible(url)


def is_table(value: Any) -> bool:
    """Whether this is a list of records that have the same few plain fields."""
    if not (isinstance(value, list) and value and all(isinstance(row, dict) for row in value)):
        return False
    is_flat = not any(isinstance(each, dict | list) for row in value for each in row.values())
    return is_flat and 0 < len(value[0]) <= 6 and all(r.keys() == value[0].keys() for r in value)
