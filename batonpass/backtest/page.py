"""A report as one HTML file. It is built as a tree, so no text can become markup."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from batonpass.backtest import wording
from batonpass.backtest.results import Conduct, PromptChange, Report, RunReport
from batonpass.types.errors import Refused

POLICY = "default-src 'none'; style-src 'unsafe-inline'"
STYLE = """
:root { color-scheme: light dark; --line: #8884; --same: #1a7f37; --changed: #9a6700;
  --diverged: #cf222e; --failed: #8250df }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem;
  overflow-wrap: anywhere }
h2 { font-size: 1.15rem; margin-top: 2rem }
table { border-collapse: collapse; margin: .75rem 0 }
th, td { border: 1px solid var(--line); padding: .3rem .7rem; text-align: left;
  vertical-align: top }
th { background: #8881 }
.sides { width: 100%; table-layout: fixed }
.sides td, pre { font: 13px/1.5 ui-monospace, monospace; white-space: pre-wrap }
.run { border: 1px solid var(--line); border-radius: 6px; padding: .6rem 1rem; margin: .6rem 0 }
summary { cursor: pointer }
.verdict { color: white; border-radius: 1rem; padding: .1rem .65rem; margin-right: .5rem;
  font-size: 13px; font-weight: 600; white-space: nowrap }
.same { background: var(--same) } .changed { background: var(--changed) }
.diverged { background: var(--diverged) } .failed { background: var(--failed) }
del, ins { display: block; text-decoration: none }
del { background: #cf222e22 } ins { background: #1a7f3722 }
"""


def write_report(report: Report, path: str | os.PathLike[str]) -> None:
    """Write the report as one HTML file, which loads nothing else. Only its owner can read it."""
    page = "<!doctype html>\n" + tostring(_page(report), encoding="unicode", method="html")
    try:
        Path(path).touch(mode=0o600)
        Path(path).write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise Refused(f"{path} cannot be written: {error.strerror}.") from None


def _tag(name: str, *children: Element | str, kind: str = "", **attributes: str) -> Element:
    element = Element(name, attributes | ({"class": kind} if kind else {}))
    for child in children:
        if not isinstance(child, str):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + child
        else:
            element.text = (element.text or "") + child
    return element


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]], kind: str = "") -> Element:
    top = _tag("tr", *(_tag("th", each) for each in heading))
    rest = (_tag("tr", *(_tag("td", cell) for cell in row)) for row in rows)
    return _tag("table", top, *rest, kind=kind)


def _page(report: Report) -> Element:
    head = _tag(
        "head",
        _tag("meta", charset="utf-8"),
        Element("meta", {"http-equiv": "Content-Security-Policy", "content": POLICY}),
        Element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        _tag("title", "Backtest"),
        _tag("style", STYLE),
    )
    counts = (_tag("span", f"{n:,} {v}", kind=f"verdict {v}") for v, n in report.verdicts.items())
    body = _tag(
        "body",
        _tag("h1", f"Backtest of {len(report.runs):,} run{'' if len(report.runs) == 1 else 's'}"),
        _tag("p", *counts),
        _table(["", "Originals", "Today"], wording.spending(report.original_usage, report.usage)),
    )
    if scores := wording.mean_scores(report):
        body.append(_table(["Check", "Mean"], ((k, f"{v:.3g}") for k, v in scores.items())))
    if report.unfinished:
        body.append(_tag("p", f"Left out at the cap on cost: {', '.join(report.unfinished)}"))
    guarded = [run for run in report.runs if run.severity[0]]
    others = [run for run in report.runs if not run.severity[0]]
    sections = {"Changes to calls that need approval": guarded}
    sections["Other runs" if guarded else "Runs"] = others
    for title, runs in sections.items():
        body.extend([_tag("h2", title), *map(_run, runs)] if runs else [])
    return _tag("html", head, body, lang="en")


def _run(run: RunReport) -> Element:
    verdict = _tag("span", run.verdict, kind=f"verdict {run.verdict}")
    title = _tag("summary", verdict, _tag("b", run.id), f" {wording.headline(run)}")
    card = _tag("details", title, kind="run")
    if not run.passes("changed"):
        card.set("open", "")
    if not (run.original and run.trials):
        return card
    trial, sides = run.trials[0], ["Original", "Today"]
    if trial.differences:
        card.append(_table(sides, [wording.sides(trial.differences[0])], "sides"))
    said = [f"It {each.summary}." for each in trial.differences[1:]] + wording.remarks(run)
    card.extend([_tag("ul", *(_tag("li", each) for each in said))] if said else [])
    card.extend(_diff(change) for change in trial.prompt_changes if change.diff)
    whole = _tag("details", _tag("summary", "All calls, usage and scores"))
    whole.append(_table(sides, [[_story(run.original), _story(trial.today)]], "sides"))
    figures = wording.spending(run.original.usage, trial.today.usage)
    figures += [(name, "", str(score)) for name, score in trial.scores.items()]
    whole.append(_table(["", *sides], figures))
    card.append(whole)
    return card


def _story(conduct: Conduct) -> str:
    calls = (f"{made.agent}, turn {made.turn}: {wording.call(made)}" for made in conduct.calls)
    ending = f"{conduct.status}: {conduct.reason or wording.answer(conduct.output)}"
    return "\n".join([*calls, ending])


def _diff(change: PromptChange) -> Element:
    tags = {"-": "del", "+": "ins"}
    lines = (_tag(tags.get(line[:1], "div"), line) for line in change.diff or ())
    title = _tag("summary", f"What has changed in the prompt of {change.agent}")
    return _tag("details", title, _tag("pre", *lines))
