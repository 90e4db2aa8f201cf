"""An event as one line. Whatever a model or a user wrote stays inside that line."""

from collections.abc import Sequence
from typing import Any, assert_never

from pydantic_core import to_json
from rich.text import Text

from batonpass.cli.terminal import harmless
from batonpass.types import events
from batonpass.types.approvers import Quorum
from batonpass.types.artifacts import as_text
from batonpass.types.events import Event
from batonpass.types.files import Attachment
from batonpass.types.requests import Decision

BRIEF_CHARS = 100
CAUSE_CHARS = 600
STYLES = {
    "done": "green",
    "ok": "green",
    "running": "cyan",
    "suspended": "yellow",
    "waiting": "yellow",
    "asking": "yellow",
    "incomplete": "yellow",
    "failed": "red",
    "error": "red",
    "invalid": "red",
    "stalled": "red",
    "cancelled": "red",
    "terminated": "red",
    "unknown": "bold red",
}
ENDINGS = {"done": "finishes", "asking": "asks back", "failed": "has failed"}


def line(event: Event, words: Text | None = None) -> Text:
    """The event, or other words, with its time and its agent, indented by its depth."""
    return Text.assemble(
        (f"{event.at.astimezone():%H:%M:%S} ", "dim"),
        "  " * len(event.position),
        (brief(event.agent), "bold"),
        " ",
        words or phrase(event),
    )


def is_worth_a_line(event: Event) -> bool:
    """False for a turn's start, and for a turn that only calls tools, as each call has a line."""
    if isinstance(event, events.TurnEnded):
        return bool(event.error or event.text or event.cut or event.refused_files)
    return not isinstance(event, events.TurnStarted)


def without_echo(event: Event, before: Event | None) -> Event:
    """An ending need not repeat the answer or the error of the line before it."""
    if not isinstance(event, events.Ended):
        return event
    match before:
        case events.TurnEnded(error=None, text=said) if event.output == said:
            return event.model_copy(update={"output": None})
        case (
            events.TurnEnded(error=str(said))
            | events.ToolEnded(status="error", text=said)
            | events.Ended(status="failed", reason=str(said))
        ) if event.status == "failed" and said and (event.reason or "").endswith(said):
            return event.model_copy(update={"reason": None, "output": None})
    return event


def phrase(event: Event) -> Text:
    match event:
        case events.Started():
            verb = "resumes" if event.resumed else "starts"
            task = f" task {brief(event.task_id)}" if event.task_id else ""
            return Text(f"{verb}{task}{started_with(event)}")
        case events.MessageRead():
            return Text(
                f"reads a message{_by(event.by, 'from')}: {said_with(event.text, event.files)}"
            )
        case events.Waiting():
            return Text(f"waits for the conversation, which {brief(event.holder)} has", "yellow")
        case events.HandedOff():
            return Text(f"takes over from {brief(event.from_agent)}")
        case events.TurnStarted():
            return Text(f"begins turn {event.turn}", "dim")
        case events.TextDelta():
            return Text(f"writes{_after_colon(event.text)}")
        case events.TextReset():
            return Text(f"begins turn {event.turn} again", "dim")
        case events.TurnEnded():
            return turn(event)
        case events.ToolStarted():
            return Text(f"calls {signature(event.tool, event.arguments)}")
        case events.ToolDeferred():
            return Text.assemble(f"{brief(event.tool)} ", waiting(event))
        case events.ToolEnded():
            return Text.assemble(f"{brief(event.tool)} ", outcome(event))
        case events.RequestOpened():
            request = event.request
            asked = f"{request.kind} {request.id}: {brief(request.prompt)}"
            return Text(f"waits for {asked}{needs(request.quorum)}", "yellow")
        case events.Voted(vote=vote):
            said = ("yes" if vote.data is None else brief(_json(vote.data))) if vote.ok else "no"
            edits = f", as {brief(_json(vote.edits))}" if vote.edits else ""
            rest = needs(event.quorum) if vote.ok and not vote.edits else ""
            return Text(f"{brief(vote.person.id)} says {said} to {event.request_id}{edits}{rest}")
        case events.Escalated():
            return Text(f"{event.request_id} escalates{needs(event.quorum)}", "yellow")
        case events.Decided():
            request = event.decision.request
            return Text.assemble(f"{request.kind} {request.id} ", verdict(event.decision))
        case events.SignalIgnored():
            signal = brief(event.name) + _by(event.by, "from")
            return Text(f"ignored {signal}: {cause(event.cause)}", "yellow")
        case events.WasReset():
            return Text(f"is reset to this point{_after_colon(event.reason)}", "yellow")
        case events.Stalled():
            return Text(f"is stalled, since its worker failed: {cause(event.cause)}", "red")
        case events.Ended():
            verb = ENDINGS.get(event.status, f"is {event.status}")
            detail = f": {cause(event.reason)}" if event.reason else _after_colon(event.output)
            return Text.assemble((verb, STYLES.get(event.status, "")), detail)
    assert_never(event)


def turn(event: events.TurnEnded) -> Text:
    label = (f"turn {event.turn}", "dim")
    if event.error:
        return Text.assemble(label, (f" failed: {cause(event.error)}", "red"))
    if event.compacted:
        return Text.assemble(label, ": summarises its older turns")
    if event.cut:
        return Text.assemble(label, (" was cut", "yellow"), _after_colon(event.text))
    names = brief(", ".join(call.name for call in event.calls))
    refused = brief(", ".join(event.refused_files))
    return Text.assemble(
        label,
        _after_colon(event.text),
        (f" → {names}" if names else "", "dim"),
        (f" (its provider refused {refused})" if refused else "", "yellow"),
    )


def waiting(event: events.ToolDeferred) -> Text:
    what = f"waits for the job {brief(event.job, 200)}" if event.job else "sleeps"
    until = f" until {event.until.astimezone():%Y-%m-%d %H:%M:%S}" if event.until else ""
    return Text(what + until, "yellow")


def outcome(event: events.ToolEnded) -> Text:
    if event.status == "ok":
        return Text.assemble(("→ ", "green"), said_with(event.text, event.files))
    if event.status == "asking":
        return Text("→ asks a person", "yellow")
    label = "OUTCOME UNKNOWN" if event.status == "unknown" else event.status
    return Text(f"→ {label}: {cause(event.text)}", STYLES[event.status])


def verdict(decision: Decision) -> Text:
    yes = "approved" if decision.data is None else f"answered {brief(_json(decision.data))}"
    words = yes if decision.ok else "rejected"
    if decision.how in ("expired", "withdrawn", "dropped"):
        words = decision.how
    elif decision.always or decision.how == "always":
        words += " (always)"
    agreeing = (v.person.id for v in decision.votes if v.data == decision.data and decision.ok)
    who = ", ".join(agreeing) or decision.by
    words += _by(who or ("an answerer" if decision.how == "answerer" else None), "by")
    if decision.edited:
        words += f", as {signature(decision.request.tool, decision.arguments)}"
    return Text(words + _after_colon(decision.reason), "green" if decision.ok else "red")


def said_with(text: str, files: Sequence[Attachment]) -> str:
    labels = cause(", ".join(file.label for file in files))
    return f"{brief(text)} [{labels}]".lstrip() if files else brief(text)


def started_with(event: events.Started) -> str:
    return f": {said_with(event.input or '', event.files)}" if event.input or event.files else ""


def needs(quorum: Quorum | None) -> str:
    return f" (needs {cause(quorum.needed)})" if quorum and quorum.needed else ""


def signature(tool: str, arguments: dict[str, Any]) -> str:
    listed = ", ".join(f"{name}={_json(value)}" for name, value in arguments.items())
    return f"{brief(tool)}({brief(listed)})"


def brief(value: Any, limit: int = BRIEF_CHARS) -> str:
    text = as_text(value).strip()
    words = " ".join(text[:limit].split())
    return harmless(words) + ("…" if len(text) > limit else "")


def cause(text: str) -> str:
    return brief(text, CAUSE_CHARS)


def _json(value: Any) -> str:
    return to_json(value).decode()


def _after_colon(value: Any) -> str:
    return "" if value in (None, "") else f": {brief(value)}"


def _by(who: str | None, word: str) -> str:
    return f" {word} {brief(who)}" if who else ""
