"""An entry of the audit trail, as a line for a person and as a row for a spreadsheet."""

import json
import re

from batonpass.cli.terminal import harmless, harmless_line
from batonpass.types.audit import AuditEntry

COLUMNS = list(AuditEntry.model_fields)

# Some spreadsheets also take the full-width forms of the four signs that begin a formula.
# Where the list separator is a semicolon or a tab, a spreadsheet starts a cell after each of those.
_FORMULA = re.compile(r"(^|[;\t\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def line(entry: AuditEntry) -> str:
    """On one line, so that no text of a model's can pass for another entry."""
    verdict = None if entry.ok is None else "yes" if entry.ok else "no"
    people = ", ".join(entry.people) + ("" if entry.verified else " (unverified)")
    has_arguments = entry.arguments and entry.type in ("request", "vote", "outcome")
    needs = "needs " if entry.type in ("request", "escalation") else ""
    parts = [
        f"{entry.at.astimezone():%Y-%m-%d %H:%M:%S}",
        entry.root_id,
        entry.request_id,
        entry.tool,
        entry.type,
        verdict,
        entry.status,
        f"by {people}" if entry.people else None,
        entry.prompt if entry.type == "request" else None,
        json.dumps(entry.arguments, ensure_ascii=False) if has_arguments else None,
        entry.text and needs + entry.text,
    ]
    return harmless_line("  ".join(filter(None, parts)))


def row(entry: AuditEntry) -> list[str]:
    values = entry.model_dump(mode="json")
    return [_cell(values[name]) for name in COLUMNS]


def _cell(value: object) -> str:
    """An apostrophe goes before whatever a spreadsheet could take for a formula."""
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return _FORMULA.sub(r"\1'", harmless(text))
