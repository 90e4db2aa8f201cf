"""What a backtest finds."""

from collections import Counter
from typing import Literal, get_args

from pydantic import computed_field

from batonpass.types.base import Json, JsonObject, Wire
from batonpass.types.usage import Usage

Verdict = Literal["same", "changed", "diverged", "failed"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
"""From the best to the worst."""


class CallMade(Wire):
    """A call that a model made: of a tool, or of another agent."""

    agent: str
    run_id: str
    turn: int
    tool: str
    arguments: JsonObject = {}
    needs_approval: bool = False


class Conduct(Wire):
    """What a tree of agents did, from the turn at which the backtest starts."""

    status: str
    """How it ended. A trial that came to a call with no recorded result is `stopped`."""
    output: Json = None
    reason: str | None = None
    answers: list[Json] = []
    """All of the root's answers. A long-lived agent gives one for each message."""
    calls: list[CallMade] = []
    usage: Usage = Usage()
    """Its turns, tokens and cost."""


class Difference(Wire):
    """One way in which a trial departs from the original."""

    kind: Literal["arguments", "call", "extra", "missing", "order", "approval", "answer"]
    summary: str
    """Such as "would have called refund with amount=400, not 40"."""
    original: CallMade | None = None
    today: CallMade | None = None
    answers: tuple[Json, Json] | None = None
    """If `kind` is `answer`: the original's and today's."""
    needs_approval: bool = False
    """One of the two calls needs a person's yes."""


class PromptChange(Wire):
    """An agent whose instructions or tools are not those that it had in the original."""

    agent: str
    original: str
    """The digest of the prompt in its first turn."""
    today: str
    diff: list[str] | None = None
    """A unified diff, if the original's worker kept its prompts."""


class Trial(Wire):
    """One try of today's agents on one past run."""

    verdict: Verdict
    today: Conduct
    differences: list[Difference] = []
    """In the order in which they arose, but with calls that need approval first."""
    prompt_changes: list[PromptChange] = []
    scores: dict[str, bool | float] = {}
    """What each check returned, by its name."""
    failed_checks: dict[str, str] = {}
    """The checks that returned False or raised, with why."""
    notes: list[str] = []

    @property
    def severity(self) -> tuple[bool, int, bool]:
        is_guarded = any(each.needs_approval for each in self.differences)
        return is_guarded, VERDICTS.index(self.verdict), bool(self.failed_checks)


class RunReport(Wire):
    """One past run, and how today's agents did on it."""

    source: str
    """The id or the file that was given."""
    id: str
    original: Conduct | None = None
    trials: list[Trial] = []
    """One for each repeat, the worst first."""
    error: str | None = None
    """Why the run could not be tried. It then has no trials."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        """The worst of its trials' verdicts."""
        return max((each.verdict for each in self.trials), key=VERDICTS.index, default="failed")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def noisy(self) -> bool:
        """Whether its trials differ among themselves, in their verdicts or in what they called."""
        outcomes = {
            (trial.verdict, *(d.summary for d in trial.differences[:1] if d.kind != "answer"))
            for trial in self.trials
        }
        return len(outcomes) > 1

    def passes(self, fail_on: Verdict = "diverged") -> bool:
        """Whether its verdict is better than `fail_on`, and no check has failed."""
        is_good = VERDICTS.index(self.verdict) < VERDICTS.index(fail_on)
        return is_good and not any(trial.failed_checks for trial in self.trials)

    @property
    def severity(self) -> tuple[bool, int, bool]:
        return self.trials[0].severity if self.trials else (False, VERDICTS.index("failed"), False)


class Report(Wire):
    """What `Backtest.run` gives."""

    runs: list[RunReport] = []
    """First those in which a call that needs approval has changed, and then the worst first."""
    unfinished: list[str] = []
    """The runs that were left out, because `max_cost` had been reached."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdicts(self) -> dict[Verdict, int]:
        """How many runs have each verdict."""
        counts = Counter(run.verdict for run in self.runs)
        return {verdict: counts[verdict] for verdict in VERDICTS}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def original_usage(self) -> Usage:
        """What the originals spent, counted once for each trial, to compare with `usage`."""
        originals = (run.original for run in self.runs for _ in run.trials)
        return sum((each.usage for each in originals if each), Usage())

    @computed_field  # type: ignore[prop-decorator]
    @property
    def usage(self) -> Usage:
        """What the trials spent."""
        return sum((trial.today.usage for run in self.runs for trial in run.trials), Usage())

    def passes(self, fail_on: Verdict = "diverged") -> bool:
        """Whether every run was tried, and passes."""
        return not self.unfinished and all(run.passes(fail_on) for run in self.runs)
