"""What is known of a trial while it runs."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from decimal import Decimal

from batonpass.backtest.comparison import Comparison
from batonpass.backtest.original.messages import LaterMessages, Pace
from batonpass.backtest.original.run import Original
from batonpass.backtest.original.turns import RecordedAction
from batonpass.types.control import Send
from batonpass.types.turns import TurnResult
from batonpass.types.usage import Usage


@dataclass
class Spending:
    """What all of a backtest's trials have spent."""

    max_cost: Decimal | None
    usage: Usage = field(default_factory=Usage)

    @property
    def is_used_up(self) -> bool:
        return self.max_cost is not None and self.usage.known_cost >= self.max_cost


@dataclass
class Branch:
    """One workflow of a trial: its root, or a child."""

    turn: int = 0
    """The number of the latest turn that it has begun."""
    summaries: int = 0
    """How often it has summarised its transcript in this turn."""
    has_answered: bool = False
    """Its last turn was an answer, and it has been sent nothing since."""
    pace: Pace = field(default_factory=Pace)
    unsent: deque[LaterMessages] = field(default_factory=deque)
    records: dict[str, RecordedAction | None] = field(default_factory=dict)
    """By the id of each call of a tool, the original's record of it."""

    @property
    def has_messages_due(self) -> bool:
        return bool(self.unsent) and self.pace.has_reached(self.unsent[0].after)

    def take_messages(self) -> list[Send]:
        self.pace, self.has_answered = Pace(), False
        messages = self.unsent.popleft().messages
        return [Send(text=each.text, files=each.files, by=each.by) for each in messages]


class TrialState:
    def __init__(self, original: Original, comparison: Comparison) -> None:
        self.original, self.comparison = original, comparison
        self.branches: dict[str, Branch] = defaultdict(Branch)
        for run_id, groups in original.messages.items():
            self.branches[run_id].unsent += groups
        self.usage = Usage()
        self.answers: list[object] = []
        self.first_turns: dict[str, TurnResult] = {}
        """By agent."""
        self.stops: dict[str, str] = {}
        """By run id, why a branch was stopped, such as a call that has no recorded result."""
        self.ran_out_of_money = False

    def is_stopped(self, run_id: str) -> bool:
        """Whether this branch or one under it has stopped. It would go on from a made-up result."""
        is_root = run_id == self.original.id
        return any(is_root or f"{each}/".startswith(f"{run_id}/") for each in self.stops)
