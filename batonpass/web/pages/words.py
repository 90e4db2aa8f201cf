"""What the pages call each kind of request and each state, and in which tone they show it."""

from typing import Literal

from batonpass.types import AuditEntry, Decision, Request

Tone = Literal["good", "wait", "bad", "busy", ""]

BUDGET_TOOL = "batonpass.budget"

KINDS = {
    "approval": "Approval",
    "question": "Question",
    "input": "Information",
    "authorization": "Authorization",
    "unknown_outcome": "Outcome unknown",
    "error": "Error",
}
BUTTONS = {
    "approval": ("Approve", "Reject"),
    "question": ("Send answer", "Decline to answer"),
    "input": ("Send answer", "Decline to answer"),
    "authorization": ("I have done this", "Decline"),
    "unknown_outcome": ("Send answer", "Give up"),
    "error": ("Try again", "Give up"),
    "budget": ("Raise the limit", "Do not raise it"),
}
"""For a yes and for a no."""
LIMITS = {
    "max_turns": "Turns",
    "max_cost": "Cost, in US dollars",
    "max_tokens": "Tokens",
    "max_tool_calls": "Tool calls",
    "max_children": "Tasks",
    "max_seconds": "Seconds",
}
HINTS = {"lines": "One on each line.", "json": "Write this as JSON."}
FINDINGS = {
    "happened": "It happened, so do not repeat it",
    "run again": "It did not happen, so run it again",
}
STATES: dict[str, tuple[str, Tone]] = {
    "running": ("Running", "busy"),
    "suspended": ("Needs a person", "wait"),
    "waiting": ("Waiting", "wait"),
    "asking": ("Asks back", "wait"),
    "done": ("Done", "good"),
    "completed": ("Done", "good"),
    "incomplete": ("Incomplete", "wait"),
    "stalled": ("Stalled", "bad"),
    "failed": ("Failed", "bad"),
    "terminated": ("Terminated", "bad"),
    "timed_out": ("Timed out", "bad"),
}
CALLS: dict[str, tuple[str, Tone]] = {
    "ok": ("", "good"),
    "asking": ("Asks a person", "wait"),
    "error": ("Error", "bad"),
    "invalid": ("Did not run", "bad"),
    "unknown": ("Outcome unknown", "bad"),
}
OUTCOMES: dict[str, tuple[str, Tone]] = {
    "ok": ("Carried out", "good"),
    "deferred": ("Begun", "busy"),
    "error": ("Failed", "bad"),
    "failed": ("Failed", "bad"),
    "unknown": ("Outcome unknown", "bad"),
}


def control_of(request: Request) -> str:
    """Its kind, except that a request for more budget is no ordinary approval."""
    return "budget" if request.tool == BUDGET_TOOL else request.kind


def kind(request: Request) -> tuple[str, Tone]:
    if request.kind in ("unknown_outcome", "error"):
        return KINDS[request.kind], "bad"
    name = "Budget" if request.tool == BUDGET_TOOL else KINDS[request.kind]
    return name, "wait" if request.kind == "approval" else "busy"


def limit_in(reason: str | None) -> str | None:
    """The limit that an ending's reason names."""
    return next((name for name in LIMITS if f"{name}=" in (reason or "")), None)


def state(name: str) -> tuple[str, Tone]:
    return STATES.get(name, (name.capitalize(), ""))


def verdict(ok: bool | None, how: str | None, kind: str | None) -> tuple[str, Tone]:
    if how in ("expired", "withdrawn", "dropped"):
        return how.capitalize(), ""
    if kind == "approval":
        return ("Approved", "good") if ok else ("Rejected", "bad")
    return ("Answered", "good") if ok else ("Declined", "bad")


def decided(decision: Decision) -> tuple[str, Tone]:
    if decision.edited and not decision.ok:
        return "Changed", ""  # An approver's edit ends the request, and opens another.
    return verdict(decision.ok, decision.how, decision.request.kind)


def deciders(decision: Decision) -> str:
    agreeing = [v.person.id for v in decision.votes if decision.ok and v.data == decision.data]
    return ", ".join(agreeing) or decision.by or ""


def audited(entry: AuditEntry) -> tuple[str, Tone]:
    match entry.type:
        case "decision":
            return verdict(entry.ok, entry.status, entry.kind)
        case "outcome":
            return OUTCOMES.get(entry.status or "", ("Stopped", ""))
        case "vote":
            return "Said yes" if entry.ok else "Said no", ""
        case "refusal":
            return "Did not count", "wait"
        case "escalation":
            return "Escalated", "wait"
        case "request":
            return "Asked", ""
