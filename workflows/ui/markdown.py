"""Someone else's words in the Temporal UI, which reads Markdown.

They go in code spans and blocks. Backslashes would not do: a bare address still becomes a link.
"""

import re
import textwrap

from batonpass.types.base import shorten

_HARMLESS = re.compile(r"[^\W_]+(?:[ _-][^\W_]+)*")
_FENCE = re.compile(" {0,3}```")
# The UI does not wrap a block, and what runs off its edge would be approved unread.
_WRAPPER = textwrap.TextWrapper(56, drop_whitespace=False, break_on_hyphens=False)


def text(value: str, limit: int = 60) -> str:
    """On one line, in at most `limit` bytes and four of quoting."""
    line = shorten(_visible(" ".join(value[: 4 * limit].split())), limit)
    if not line or _HARMLESS.fullmatch(line):
        return line
    return "`" + line.replace("`", "'") + "`"


def block(value: str, limit: int, *, wrap: bool = True) -> str:
    """If it takes more than `limit` bytes, it is cut, and a warning follows."""
    lines = _visible(value[: limit + 1]).split("\n")
    if wrap:
        lines = [part for line in lines for part in _WRAPPER.wrap(line) or [""]]
    # Indented this far, a line of backticks does not close the block.
    whole = "\n".join(f"    {line.lstrip()}" if _FENCE.match(line) else line for line in lines)
    shown = shorten(whole, limit)
    is_whole = shown == whole and len(value) <= limit
    warning = "" if is_whole else "\n\n**Cut short.** The `pending` query has it whole."
    return f"```\n{shown}\n```{warning}"


def _visible(value: str) -> str:
    """Controls, and marks that hide or reorder text, as the escapes that JSON has for them."""
    if value.replace("\n", "").isprintable():
        return value
    return "".join(c if c.isprintable() or c == "\n" else _escape(c) for c in value)


def _escape(character: str) -> str:
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    return "".join(f"\\u{unit}" for unit in units)
