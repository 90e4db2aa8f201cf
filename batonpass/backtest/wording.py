"""A backtest's findings in words, for the terminal, the HTML report and a test's failure."""

from collections import Counter
from typing import Any

from pydantic_core import to_json

from batonpass.agents.values import same
from batonpass.backtest.results import CallMade, Difference, Report, RunReport
from batonpass.types.artifacts import as_text
from batonpass.types.base import shorten
from batonpass.types.usage import Usage, show_cost

VALUE_BYTES = 80


def summary(kind: str, original: CallMade | None, today: CallMade | None) -> str:
    if not (original and today):
        if today:
            return f"would also have called {_short_call(today)}"
        return f"would not have called {_short_call(original)}" if original else ""
    if kind == "approval":
        asking = "only after" if today.needs_approval else "without"
        return f"would have called {_short_call(today)} {asking} an approval"
    if kind == "order":
        return f"would have called {_short_call(today)} before {_short_call(original)}"
    if kind == "call":
        return f"would have called {_short_call(today)}, not {_short_call(original)}"
    before, after = original.arguments, today.arguments
    changes = (
        f"{name}={_value(after, name)}, not {_value(before, name)}"
        for name in after | before
        if not (name in before and name in after and same(before[name], after[name]))
    )
    return f"would have called {today.tool} with {'; '.join(changes)}"


def _value(arguments: dict[str, Any], name: str) -> str:
    return shorten(to_json(arguments[name]).decode(), VALUE_BYTES) if name in arguments else "unset"


def call(made: CallMade) -> str:
    listed = (f"{name}={to_json(value).decode()}" for name, value in made.arguments.items())
    return f"{made.tool}({', '.join(listed)})"


def _short_call(made: CallMade) -> str:
    return shorten(call(made), 2 * VALUE_BYTES)


def sides(difference: Difference) -> tuple[str, str]:
    """What the original did, and what the trial did."""
    if answers := difference.answers:
        return answer(answers[0]), answer(answers[1])
    return _side(difference.original), _side(difference.today)


def _side(made: CallMade | None) -> str:
    if not made:
        return "(no such call)"
    guarded = ", needs approval" if made.needs_approval else ""
    return f"{call(made)}\n{made.agent}, turn {made.turn}{guarded}"


def answer(output: Any) -> str:
    return "(no answer)" if output is None else as_text(output)


def headline(run: RunReport) -> str:
    """The main finding of the run's worst trial, in one phrase."""
    if not run.trials:
        return f"could not be tried: {run.error}"
    trial = run.trials[0]
    first = trial.differences[0] if trial.differences else None
    if trial.verdict == "failed" and not (first and first.needs_approval):
        return trial.today.reason or "failed"
    return first.summary if first else "did the same"


def remarks(run: RunReport) -> list[str]:
    """What there is to say besides the headline."""
    said = []
    if len(run.trials) > 1:
        counts = Counter(trial.verdict for trial in run.trials)
        tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
        reading = "its trials disagree, so the model is noisy here" if run.noisy else "every time"
        said.append(f"{tally}: {reading}.")
    for trial in run.trials:
        said += (f"The check {name} failed: {why}" for name, why in trial.failed_checks.items())
    for trial in run.trials[:1]:
        for change in trial.prompt_changes:
            digests = f"{change.original} → {change.today}"
            said.append(f"The instructions or tools of {change.agent} have changed ({digests}).")
        said += trial.notes
    return list(dict.fromkeys(said))


def spending(original: Usage, today: Usage) -> list[tuple[str, str, str]]:
    """Rows of a name, the original's figure and today's."""
    return [
        ("Turns", f"{original.turns:,}", f"{today.turns:,}"),
        ("Tokens", f"{original.tokens:,}", f"{today.tokens:,}"),
        ("Cost", show_cost(original, "unknown"), show_cost(today, "unknown")),
    ]


def mean_scores(report: Report) -> dict[str, float]:
    """By check. True counts as 1, and False as 0."""
    scores: dict[str, list[float]] = {}
    for trial in (trial for run in report.runs for trial in run.trials):
        for name, score in trial.scores.items():
            scores.setdefault(name, []).append(score)
    return {name: sum(values) / len(values) for name, values in scores.items()}
