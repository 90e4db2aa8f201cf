"""How a call waits for a limit: its attempt ends, and Temporal starts another one later.

In between, the call holds no slot on any worker and sends no heartbeat. It can be cancelled at
once, and a worker that dies cannot take it along.
"""

import random
from collections.abc import Hashable
from dataclasses import dataclass
from datetime import timedelta

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from batonpass.activities.attempts import Attempt
from batonpass.activities.limits.limiter import Limiter, Obstacle
from batonpass.types.activities import RATE_LIMIT_WAIT

LOOK_AGAIN_SECONDS = 30
"""A call with a longer wait checks again early, as calls ahead of it may have been cancelled."""


@dataclass
class LimitedCall:
    """One attempt at a call that is under a limit. Its place in line travels in its notes."""

    limiter: Limiter
    attempt: Attempt
    name: str
    """Of the model or the tool."""

    def obstacle(self) -> Obstacle | None:
        """What keeps the call from starting now."""
        is_due = self.attempt.notes.get("ms_until_due") == 0
        return self.limiter.obstacle(_line(), has_waited=is_due)

    def seconds_until_due(self) -> float:
        """The rest of the call's wait. If it has no place in line, it takes one."""
        if not self.attempt.notes.get("ms_until_due"):
            self.attempt.notes["ms_until_due"] = round(1000 * self.limiter.join(_line()))
        return self.attempt.notes["ms_until_due"] / 1000

    def leave_line(self) -> None:
        self.attempt.notes.pop("ms_until_due", None)

    def wait(self, obstacle: Obstacle, at_most: float | None = None) -> ApplicationError:
        """The failure that ends this attempt. It is not counted as a try."""
        due, notes = self.seconds_until_due(), self.attempt.notes
        waits, waited = notes.get("waits", 0), notes.get("ms_waited", 0) / 1000
        delay = min(due, max(LOOK_AGAIN_SECONDS, waited) * random.uniform(0.5, 1))
        # Temporal allows a step 100 attempts or more. At this growth, 80 waits take months.
        delay = max(delay, 0.05 * 1.25**waits)
        if at_most is not None:
            delay = min(delay, max(at_most, 0.001))
        self.attempt.note(
            waits=waits + 1,
            ms_waited=round(1000 * (waited + delay)),
            ms_until_due=round(1000 * max(0, due - delay)),
        )
        return ApplicationError(
            f"{self.name} {obstacle.reason}",
            type=RATE_LIMIT_WAIT,
            next_retry_delay=timedelta(seconds=delay),
            # So that Temporal's SDK neither logs a warning nor counts a failure.
            category=ApplicationErrorCategory.BENIGN,
        )


def _line() -> Hashable:
    """Each label and priority has its own line, so that one's backlog does not hold up another."""
    priority = activity.info().priority
    return priority.priority_key, priority.fairness_key
