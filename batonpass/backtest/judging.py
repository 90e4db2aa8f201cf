"""From a trial that has ended to its verdict, its scores and its changes of prompt."""

import difflib
import json
import math
from collections.abc import Callable, Sequence
from typing import Any

from batonpass.agents.invoke import invoke
from batonpass.agents.signature import name_of
from batonpass.backtest.comparison import changed_answer
from batonpass.backtest.results import Conduct, PromptChange, Trial, Verdict
from batonpass.backtest.sandbox.state import TrialState
from batonpass.store import Store
from batonpass.store.prompts import load_prompt
from batonpass.types.base import explain
from batonpass.types.prompts import Prompt

Check = Callable[[Conduct, Conduct], Any]


def judge(state: TrialState, original: Conduct, today: Conduct) -> Trial:
    has_ended = today.status in ("done", "incomplete")
    differences = state.comparison.differences(
        lambda run_id: has_ended or state.branches[run_id].has_answered
    )
    verdict: Verdict = "diverged" if differences else "same"
    notes = state.original.notes()
    if today.status == "failed":
        verdict = "failed"
    elif today.status == "stopped":
        notes.append(f"{today.reason}, so the trial stops there.")
        if not differences and original.status in ("done", "incomplete"):
            verdict = "diverged"
    elif answer := changed_answer(original, today, every_answer=state.original.root.long_lived):
        verdict = "diverged" if differences else "changed"
        differences.append(answer)
    if has_ended and any(branch.unsent for branch in state.branches.values()):
        notes.append("The trial ended before it had been sent all of the original's messages.")
    return Trial(verdict=verdict, today=today, differences=differences, notes=notes)


async def score(trial: Trial, original: Conduct, checks: Sequence[Check]) -> None:
    for number, check in enumerate(checks, 1):
        name = name_of(check)
        if name in trial.scores | trial.failed_checks:
            name = f"{name} {number}"
        try:
            value = await invoke(check, original, trial.today)
        except Exception as error:
            trial.scores[name], trial.failed_checks[name] = False, explain(error)
            continue
        if value is None or value is True:
            trial.scores[name] = True
        elif value is not False and isinstance(value, int | float) and math.isfinite(value):
            trial.scores[name] = float(value)
        else:
            trial.scores[name] = False
            expected = "" if value is False else ", not True, False, None or a finite number"
            trial.failed_checks[name] = f"it returned {value!r:.100}{expected}"


async def prompt_changes(state: TrialState, store: Store) -> list[PromptChange]:
    """Compares each agent's first turns."""
    changes = []
    for agent, today in state.first_turns.items():
        turns = (t.result for t in state.original.turns if t.agent == agent and t.is_ahead)
        original = next((result for result in turns if result.prompt), None)
        if original and original.prompt != today.prompt:
            change = PromptChange(agent=agent, original=original.prompt, today=today.prompt)
            before = await load_prompt(store, original.prompt_key)
            if before and (after := await load_prompt(store, today.prompt_key)):
                lines = difflib.unified_diff(_lines(before), _lines(after), lineterm="")
                change.diff = list(lines)[2:]
            changes.append(change)
    return changes


def _lines(prompt: Prompt) -> list[str]:
    schemas = [*prompt.tools, *filter(None, [prompt.output_schema])]
    written = (json.dumps(each, indent=2, ensure_ascii=False) for each in schemas)
    return [line for text in (prompt.instructions, *written) for line in text.splitlines()]
