"""What a worker learns from a provider that refuses calls for coming too fast.

After a refusal, calls pause for as long as the provider asks. They then go on somewhat slower than
the provider had been accepting them, and speed up again for as long as none is refused.
"""

import math
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

FIRST_PAUSE = 1
"""For a provider that names no wait. It doubles for as long as no call gets through."""
MAX_PAUSE = 60
"""After this, one call finds out whether a longer wait still holds."""
MIN_EVIDENCE = 10
"""Fewer calls in a minute than this say nothing about a rate, so their refusal only pauses."""
SLOW_DOWN_TO = 0.7
SLOWEST = 1 / 30
DOUBLES_AFTER = 30
"""The rate doubles in this many seconds without a refusal, and is 16-fold after twice as many."""
FORGOTTEN_AFTER = 120


class Slowdown:
    """Times are seconds on one clock, and rates are calls a second."""

    def __init__(self) -> None:
        self.paused_until = -math.inf
        self.asked_until = -math.inf
        """The end of the wait that the provider asked for, which may be after the pause."""
        self._accepted: deque[float] = deque()
        """When the last minute's calls started, less those that were refused."""
        self._refused: deque[float] = deque(maxlen=MIN_EVIDENCE)
        # Each is kept as it was before the latest slowdown too, since more refusals may join it.
        self._slowed_before = self._slowed_at = -math.inf
        self._pause_before = self._pause = 0.0
        self._rate_before = self._rate_after = math.inf

    def rate(self, now: float) -> float:
        """How fast calls may start. Infinite if no recent refusal has set a rate."""
        calm = max(0, now - self.paused_until)
        if calm >= FORGOTTEN_AFTER:
            return math.inf
        return self._rate_after * math.pow(2, (calm / DOUBLES_AFTER) ** 2)

    def started(self, now: float) -> None:
        self._accepted.append(now)
        self._forget_old_calls(now)

    def refused(self, started: float, now: float, retry_after: float | None) -> None:
        with suppress(ValueError):
            self._accepted.remove(started)
        self._refused.append(now)
        self._forget_old_calls(now)
        # Calls that were under way together are refused together, and count as one slowdown.
        if started > self._slowed_at:
            self._slowed_before, self._slowed_at = self._slowed_at, now
            self._rate_before = self.rate(now)
            is_calm = now - self.paused_until >= FORGOTTEN_AFTER
            self._pause_before = 0 if is_calm else self._pause
        since = [at for at in self._accepted if at > self._slowed_before]
        self._rate_after = self._slower_rate(since, now)
        self._pause = (
            FIRST_PAUSE if since else min(2 * self._pause_before, MAX_PAUSE) or FIRST_PAUSE
        )
        wait = self._pause if retry_after is None else retry_after
        self.asked_until = max(self.asked_until, now + wait)
        self.paused_until = max(self.paused_until, now + min(wait, MAX_PAUSE))

    def _slower_rate(self, accepted: list[float], now: float) -> float:
        """`accepted` holds the calls that got through since the slowdown before this one."""
        before = self._rate_before
        if before == math.inf:
            if len(self._accepted) + sum(at > now - 60 for at in self._refused) < MIN_EVIDENCE:
                return math.inf
            return SLOW_DOWN_TO * max(1, _rate(self._accepted, now))
        # A few calls are weak evidence, so one refusal cannot take the rate all the way down.
        seen = max(_rate(accepted, now), before / 3 if accepted else before * SLOW_DOWN_TO)
        return max(SLOWEST, SLOW_DOWN_TO * min(before, seen))

    def _forget_old_calls(self, now: float) -> None:
        while self._accepted and self._accepted[0] <= now - 60:
            self._accepted.popleft()


def _rate(starts: Sequence[float], now: float) -> float:
    """Over the last minute or the last few seconds, whichever is higher."""
    spans = ([at for at in starts if at > now - seconds] for seconds in (60, 5))
    return max((len(span) / max(1, now - span[0]) for span in spans if span), default=0)
