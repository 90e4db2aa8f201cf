"""A conversation, whole. Its text stands behind a bar, so none of it can pass for a heading."""

from collections.abc import Iterable

from rich.text import Text

from batonpass.cli.render.lines import brief
from batonpass.cli.terminal import console, harmless
from batonpass.types.messages import AssistantMessage, Entry, ToolResult, UserMessage


def print_transcript(entries: Iterable[Entry]) -> None:
    for entry in entries:
        if isinstance(entry, UserMessage):
            _print(
                f"user {brief(entry.by)}" if entry.by else "user", _with_files(entry), "bold cyan"
            )
        elif isinstance(entry, AssistantMessage):
            agent = brief(entry.agent)
            if entry.text or not entry.calls:
                _print(f"{agent} (cut)" if entry.cut else agent, entry.text, "bold")
            for call in entry.calls:
                _print(f"{agent} calls {brief(call.name)} ({call.id})", call.arguments, "bold")
        elif isinstance(entry, ToolResult):
            kind, style = ("error", "red") if entry.is_error else ("result", "green")
            _print(f"{kind} of {brief(entry.name)} ({entry.call_id})", _with_files(entry), style)
        else:
            _print("summary, which the model read in place of older turns", entry.text, "yellow")


def _with_files(entry: UserMessage | ToolResult) -> str:
    return "\n".join(filter(None, [entry.text, *(f"[File {file.label}]" for file in entry.files)]))


def _print(heading: str, text: str, style: str) -> None:
    console.print(Text(heading, style))
    body = harmless(text.replace("\r\n", "\n"))
    barred = (f"  │ {line}".rstrip() for line in body.split("\n"))
    console.out("\n".join(barred))
