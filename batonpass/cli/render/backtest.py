"""A backtest's report, for the terminal."""

from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from batonpass.backtest import Report, RunReport, wording
from batonpass.cli.render.lines import brief, cause
from batonpass.cli.terminal import console

STYLES = {"same": "green", "changed": "yellow", "diverged": "red", "failed": "red"}


def print_report(report: Report) -> None:
    for run in report.runs:
        if len(report.runs) == 1 or not run.passes("changed"):
            _print_run(run)
    console.print(", ".join(f"{n:,} {v}" for v, n in report.verdicts.items()), style="bold")
    figures = wording.spending(report.original_usage, report.usage)
    console.print(" · ".join(f"{name} {before} → {after}" for name, before, after in figures))
    for name, mean in wording.mean_scores(report).items():
        console.print(f"Check {brief(name)}: {mean:.3g} on average")
    if changed := {c.agent for r in report.runs for t in r.trials for c in t.prompt_changes}:
        console.print(
            f"Other instructions or tools than before: {cause(', '.join(sorted(changed)))}"
        )


def _print_run(run: RunReport) -> None:
    verdict, id = (run.verdict, STYLES[run.verdict]), (brief(run.id, 255), "bold")
    console.print(Text.assemble(verdict, " ", id, " ", cause(wording.headline(run))))
    for difference in run.trials[0].differences[:1] if run.trials else ():
        table = Table(box=None, header_style="dim")
        for heading in ("Original", "Today"):
            table.add_column(heading, overflow="fold", max_width=60)
        sides = (side.splitlines()[:12] for side in wording.sides(difference))
        table.add_row(*(Text("\n".join(map(cause, lines))) for lines in sides))
        console.print(Padding(table, (0, 1), expand=False), soft_wrap=False)
    for remark in wording.remarks(run):
        console.print(f"  {cause(remark)}", style="dim")
    console.print()
