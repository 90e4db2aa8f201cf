"""Streamed replies, printed as they come. They stand behind a bar, so none can pass for a step."""

from dataclasses import dataclass

from rich.console import Console
from rich.text import Text

from batonpass.cli.render.lines import line
from batonpass.cli.terminal import harmless
from batonpass.types.events import TextDelta, TextReset, TurnEnded

BAR = "  │ "


@dataclass
class Reply:
    first: TextDelta | TextReset
    text: str = ""
    printed: str = ""


class ReplyPrinter:
    """Prints one reply at a time. Those of other agents are held until it has ended.

    Nothing is erased, so that this works in a pipe. A retry that says the same is not repeated.
    """

    def __init__(self, console: Console) -> None:
        self._console = console
        self._open: dict[str, Reply] = {}
        """By run id, in the order in which they began."""
        self._has_line: Reply | None = None

    def add(self, event: TextDelta | TextReset) -> None:
        reply = self._open.setdefault(event.run_id, Reply(event))
        reply.text = reply.text + event.text if isinstance(event, TextDelta) else ""
        self._print_first()

    def end(self, event: TurnEnded) -> bool:
        """Print the rest of the turn's reply. Returns whether all of its text has been printed."""
        if not (reply := self._open.pop(event.run_id, None)):
            return False
        self._print(reply, is_whole=True)
        if self._has_line is reply:
            self.end_line()
        self._print_first()
        return bool(reply.text)

    def end_line(self) -> None:
        """Call this before anything else is printed."""
        if self._has_line:
            self._console.out()
            self._has_line = None

    def _print_first(self) -> None:
        if reply := next(iter(self._open.values()), None):
            self._print(reply, is_whole=False)

    def _print(self, reply: Reply, *, is_whole: bool) -> None:
        if not reply.text.startswith(reply.printed):
            if reply.printed.startswith(reply.text) and not is_whole:
                return
            self.end_line()
            self._console.print(line(reply.first, Text("takes that text back", "yellow")))
            reply.printed = ""
        if not (new := reply.text[len(reply.printed) :]):
            return
        if self._has_line is not reply:
            self.end_line()
            heading = f"turn {reply.first.turn}{', continued' if reply.printed else ''}:"
            self._console.print(line(reply.first, Text(heading, "dim")))
            self._console.out(BAR, end="")
            self._has_line = reply
        self._console.out(harmless(new.replace("\r", "")).replace("\n", f"\n{BAR}"), end="")
        reply.printed = reply.text
