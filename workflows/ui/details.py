"""A run's current details: the page that a person reads in the Temporal UI before answering."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from batonpass.types.checkpoint import Checkpoint
from batonpass.types.requests import Request
from batonpass.types.usage import show_cost
from batonpass.workflows.ui.markdown import block, text

MAX_BYTES = 20_000
MAX_REQUESTS = 10
MAX_CHOICES = 5
MAX_FILES = 10

_HOW = "Choose **More Actions → Send a Signal → answer**, and paste this."
_HOW_TO_SIGN = (
    "Only a signed answer counts. Give one through your own service, "
    "or with `batonpass approve --person`."
)
_CONDITIONS = {
    "running": "is running",
    "suspended": "is waiting for a person",
    "idle": "is idle, until it is sent a message",
    "closed": "is closing",
    "done": "is done",
    "asking": "has a question for its delegator",
    "incomplete": "stopped before it was done",
    "paused": "is paused, and its parent will start it again",
    "failed": "failed",
    "cancelled": "was cancelled",
}
_KINDS = {
    "approval": "Approval",
    "question": "Question",
    "input": "Input",
    "authorization": "Authorization",
    "unknown_outcome": "Unknown outcome",
    "error": "Error",
}


def details(state: Checkpoint, condition: str, reason: str | None, open: Sequence[Request]) -> str:
    parts = list(_overview(state, condition, reason))
    # The rest is for the line that counts what was left out.
    room = MAX_BYTES - 100 - sum(len(part.encode()) + 2 for part in parts)
    shown = 0
    for request in open[:MAX_REQUESTS]:
        section = "\n\n".join(_request(request))
        room -= len(section.encode()) + 2
        if room < 0:
            break
        parts.append(section)
        shown += 1
    if shown < len(open):
        parts.append(
            f"**{len(open) - shown:,} more** are open. The `pending` query lists them all."
        )
    return "\n\n".join(parts)


def _overview(state: Checkpoint, condition: str, reason: str | None) -> Iterator[str]:
    usage = state.budget.usage
    facts = [
        _count(usage.turns, "turn"),
        _count(usage.tool_calls, "tool call"),
        f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out",
        show_cost(usage),
    ]
    lines = [f"**{text(state.agent) or 'The run'}** {_CONDITIONS[condition]}.", " · ".join(facts)]
    if tasks := Counter(task.status for task in state.tasks):
        counts = ", ".join(f"{number:,} {status}" for status, number in tasks.items())
        uncounted = " (a task's usage is added when it stops)" if tasks["running"] else ""
        lines.append(f"Tasks: {counts}{uncounted}")
    if names := list(dict.fromkeys(each.name for each in state.artifacts if each.is_file)):
        more = f" and {len(names) - MAX_FILES:,} more" if names[MAX_FILES:] else ""
        lines.append(f"Files: {', '.join(map(text, names[-MAX_FILES:]))}{more}")
    yield "  \n".join(lines)
    if reason:
        yield text(reason, 1_000)
    for deferred in state.deferred[:MAX_REQUESTS]:
        what = f"Waits for the outside job {text(deferred.job, 200)}" if deferred.job else "Sleeps"
        yield what + (f", until {_time(deferred.until.astimezone(UTC))}" if deferred.until else "")
    if state.place and condition == "suspended":
        yield f"Its requests are listed and answered at the root: {text(state.origin.root_id, 255)}"
    if state.ignored:
        last = state.ignored[-1]
        what = text(last.name) + (f" from {text(last.by)}" if last.by else "")
        yield f"**Ignored** at {_time(last.at)}: {what}, as {text(last.cause, 300)}"


def _request(request: Request) -> Iterator[str]:
    path = " → ".join(text(agent, 40) for agent in request.path[-5:])
    expiry = f"  \nExpires at {_time(request.expires_at)}" if request.expires_at else ""
    yield f"### {_KINDS[request.kind]}: {text(request.tool)}"
    yield block(request.prompt, 1_500)
    yield f"Asked by {path} at {_time(request.opened_at)}{expiry}"
    if request.url:
        yield block(request.url, 1_000, wrap=False)
    # A question's arguments are its prompt and its choices.
    if request.arguments and request.kind != "question":
        yield "Arguments:"
        yield block(_json(request.arguments), 4_000)
    if request.data is not None:
        yield "With it:"
        yield block(_json(request.data), 1_500)
    if request.answer_schema and not request.choices:
        yield "`data` must fit:"
        yield block(_json(request.answer_schema), 1_000)
    if quorum := request.quorum:
        yes = ", ".join(map(text, quorum.yes[:20])) or "nobody yet"
        yield f"Said yes: {yes}  \nNeeds: {text(quorum.needed, 500)}"
        yield _HOW_TO_SIGN
        return
    yield f'{_HOW} To refuse, set `"ok": false` and add a `"reason"`.'
    for fields in _answers(request):
        # Indented as the dialog would, or it does so under the click, and Submit moves away.
        yield block(_json({"id": request.id, "ok": True, **fields}), 400, wrap=False)
    if len(request.choices) > MAX_CHOICES:
        yield f"The `pending` query has all {len(request.choices):,} choices."


def _answers(request: Request) -> list[dict[str, Any]]:
    if request.choices:
        return [{"data": choice} for choice in request.choices[:MAX_CHOICES]]
    # Null is refused, so a payload that was pasted but not filled in settles nothing.
    return [{"data": None} if request.kind in ("question", "input") else {}]


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _time(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"
