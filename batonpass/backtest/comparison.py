"""Pairs a trial's calls with the original's, and says where they differ."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from batonpass.agents.values import same
from batonpass.backtest import wording
from batonpass.backtest.original.turns import Action, RecordedAction
from batonpass.backtest.results import CallMade, Conduct, Difference
from batonpass.types.steps import CallTool, HandOff, RunTasks, Step


class Comparison:
    """`reads` names the read-only tools. Calls of those are never reported as differences."""

    def __init__(self, recorded: Sequence[RecordedAction], reads: Collection[str]) -> None:
        self.calls: list[CallMade] = []
        self._recorded, self._reads = recorded, reads
        self._unmatched = dict.fromkeys(each for each in recorded if each.is_ahead)
        self._matched: list[tuple[Action, RecordedAction]] = []
        self._found: list[Difference | CallMade] = []
        """The differences so far, in order. A `CallMade` is a call that the original lacks."""

    def match(self, action: Action) -> RecordedAction | None:
        """The original's record of this call. If the trial repeats it more often, the last one."""
        made = action.made
        self.calls.append(made)
        fitting = [each for each in self._recorded if _fits(action, each)]
        # Its own agent's records first, since parallel children may make the same call.
        fitting.sort(key=lambda r: (r.made.run_id != made.run_id, r.made.agent != made.agent))
        record = next((each for each in fitting if each in self._unmatched), None)
        if record:
            del self._unmatched[record]
        if made.tool not in self._reads:
            if record:
                self._check(action, record)
                self._matched.append((action, record))
            else:
                self._found.append(made)
        own = [each for each in fitting if each.made.run_id == made.run_id]
        return record or next(reversed(own or fitting), None)

    def _check(self, action: Action, record: RecordedAction) -> None:
        today, original = action.made, record.made
        if today.needs_approval != original.needs_approval:
            self._found.append(_difference("approval", original, today))
        for earlier, its_record in self._matched:
            is_swapped = (
                (earlier.made.run_id, its_record.made.run_id) == (today.run_id, original.run_id)
                and earlier.made.turn < today.turn
                and its_record.made.turn > original.turn
            )
            if is_swapped and not (_is_idempotent(action.step) and _is_idempotent(earlier.step)):
                return self._found.append(_difference("order", original, earlier.made))

    def differences(self, has_finished: Callable[[str], bool]) -> list[Difference]:
        """A call of the original's is missing only if the trial's agent ended, or went past it."""
        missed = [each.made for each in self._unmatched if each.made.tool not in self._reads]
        extra = [each for each in self._found if isinstance(each, CallMade)]
        replaced: dict[int, CallMade] = {}
        likenesses = ("tool", "run_id"), ("tool",), ("run_id", "turn")
        for fields in likenesses:
            for made in (each for each in extra if id(each) not in replaced):
                alike = (
                    m for m in missed if all(getattr(m, f) == getattr(made, f) for f in fields)
                )
                if original := next(alike, None):
                    replaced[id(made)] = original
                    missed.remove(original)
        found = [
            _replacement(replaced.get(id(each)), each) if isinstance(each, CallMade) else each
            for each in self._found
        ]
        skipped = [each.made for each in self._unmatched if self._was_skipped(each)]
        missing = (m for m in missed if has_finished(m.run_id) or m in skipped)
        found += [_difference("missing", m, None) for m in missing]
        return sorted(found, key=lambda each: not each.needs_approval)

    def _was_skipped(self, record: RecordedAction) -> bool:
        """Whether the trial has made a call that had to come after this one."""
        return any(
            later.made.run_id == record.made.run_id
            and later.made.turn > record.made.turn
            and not (_is_idempotent(later.step) and _is_idempotent(record.step))
            for _, later in self._matched
        )


def changed_answer(original: Conduct, today: Conduct, *, every_answer: bool) -> Difference | None:
    pairs = list(zip(original.answers, today.answers, strict=False)) if every_answer else []
    pairs.append((original.output, today.output))
    answers = next((pair for pair in pairs if not same(*pair)), None)
    if original.status != today.status:
        summary = f"would have ended as {today.status}, not as {original.status}"
        return Difference(kind="answer", summary=summary, answers=pairs[-1])
    summary = "would have given another answer"
    return Difference(kind="answer", summary=summary, answers=answers) if answers else None


def _fits(action: Action, record: RecordedAction) -> bool:
    step = action.step
    if (step.name, step.kind) != (record.step.name, record.step.kind):
        return False
    # A model words a task differently each time, so the wording counts only if it needs approval.
    if not (isinstance(step, CallTool) or action.made.needs_approval):
        return _agents(step) == _agents(record.step)
    before, after = record.step.arguments, step.arguments
    if action.written and action.written == record.written:
        # It still fits if the tool has gained a default, but not if one has changed.
        return all(same(before[k], after[k], more_fields=True) for k in before.keys() & after)
    return same(before, after)


def _agents(step: Step) -> list[str]:
    if isinstance(step, RunTasks):
        return sorted(each.agent for each in step.assignments)
    return [step.agent] if isinstance(step, HandOff) else []


def _is_idempotent(step: Step) -> bool:
    return isinstance(step, CallTool) and step.idempotent and not step.guarded


def _replacement(original: CallMade | None, today: CallMade) -> Difference:
    kind = "extra" if not original else "arguments" if original.tool == today.tool else "call"
    return _difference(kind, original, today)


def _difference(kind: Any, original: CallMade | None, today: CallMade | None) -> Difference:
    return Difference(
        kind=kind,
        summary=wording.summary(kind, original, today),
        original=original,
        today=today,
        needs_approval=any(each and each.needs_approval for each in (original, today)),
    )
