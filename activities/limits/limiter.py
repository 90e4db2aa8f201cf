"""Whether a call may start now and, if not, when it should come back. There is no Temporal here.

No call waits inside the limiter. One that cannot start is given a time at the end of a *line*, so
that the calls that wait come back one by one, about as fast as they can start. That time is only
advice: a call that comes back is checked again, perhaps by another worker.
"""

import math
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from batonpass.activities.limits.slowdown import Slowdown
from batonpass.agents.rate_limit import RateLimit

# How many seconds ahead of an even pace a call may start.
BURST = 1.0
BURST_PAST_A_LINE = 0.25
"""For a new call while others wait in its line, so that it gets only the room that they leave."""
BURST_WHEN_ON_TIME = 0.5
"""For planning the times in a line. It is under `BURST`, so a call may come back a bit early."""

MIN_WAIT = 1
"""Temporal's timers fire no sooner."""
DEFAULT_SPACING = 0.1
ABANDONED_AFTER = 5
"""If there has been room for so many seconds and nobody came, the lines' calls are gone."""


@dataclass(frozen=True)
class Obstacle:
    """Why a call cannot start, and the seconds until some call can."""

    reason: str
    seconds: float
    is_refusal: bool = False
    """It comes from the provider's refusals, and not from a stated limit."""


@dataclass(frozen=True)
class Started:
    at: float
    tokens: float


class Limiter:
    """One worker's calls under one limit: to a model with one key, or to tools."""

    def __init__(self, limit: RateLimit, clock: Callable[[], float] = time.monotonic) -> None:
        self.limit, self._clock = limit, clock
        self._slowdown = Slowdown()
        # With `all_workers`, Temporal enforces this rate on the task queue.
        requests = None if limit.all_workers else limit.requests_per_minute
        # With `BURST` added to the minute, no minute holds more than the limit, burst included.
        self._request_seconds = (60 + BURST) / (requests or math.inf)
        self._token_seconds = (60 + BURST) / (limit.tokens_per_minute or math.inf)
        # For each rate, when the next call would start if calls were evenly spaced.
        self._next_by_requests = self._next_by_tokens = self._next_by_slowdown = -math.inf
        self._running = 0
        self._last_active = clock()
        self._line_ends: dict[Hashable, float] = {}
        self._usual_tokens = self._usual_seconds = 0.0

    def obstacle(self, line: Hashable, *, has_waited: bool) -> Obstacle | None:
        """What keeps a call from starting now. `has_waited` says that its time in line has come."""
        if self.idle_seconds > ABANDONED_AFTER:
            self._line_ends.clear()
        is_ahead_of_others = not has_waited and self._line_ends.get(line, -math.inf) > self._clock()
        return self._obstacle(BURST_PAST_A_LINE if is_ahead_of_others else BURST)

    def join(self, line: Hashable) -> float:
        """Take a place at the end of a line, and return the seconds until it is due.

        Lines share the rate equally, so a long one does not hold up a short one.
        """
        now = self._clock()
        self._line_ends = {key: end for key, end in self._line_ends.items() if end > now}
        obstacle = self._obstacle(BURST_WHEN_ON_TIME)
        soonest = now + max(MIN_WAIT, obstacle.seconds if obstacle else 0)
        due = self._line_ends[line] = max(soonest, self._line_ends.get(line, now))
        self._line_ends[line] += self._spacing() * len(self._line_ends)
        return due - now

    def start(self, tokens: float = 0) -> Started:
        """Count a call that starts now, with an estimate of its tokens."""
        now = self._last_active = self._clock()
        self._running += 1
        self._usual_tokens = self._usual_tokens or tokens
        self._next_by_requests = max(self._next_by_requests, now) + self._request_seconds
        self._next_by_tokens = max(self._next_by_tokens, now) + self._token_seconds * tokens
        self._next_by_slowdown = max(self._next_by_slowdown, now) + 1 / self._slowdown.rate(now)
        self._slowdown.started(now)
        return Started(now, tokens)

    def end(self, call: Started) -> None:
        self._running -= 1
        self._last_active = self._clock()
        self._usual_seconds = _moving_mean(self._usual_seconds, self._last_active - call.at)

    def used(self, call: Started, tokens: float) -> None:
        """Replace a call's estimate with the tokens that the provider reported."""
        self._next_by_tokens += self._token_seconds * (tokens - call.tokens)
        self._usual_tokens = _moving_mean(self._usual_tokens, tokens)

    def refused(self, call: Started, retry_after: float | None) -> None:
        """The provider refused this call for coming too fast, so slow the others down."""
        self._next_by_tokens -= self._token_seconds * call.tokens
        self._slowdown.refused(call.at, self._clock(), retry_after)
        self._next_by_slowdown = self._slowdown.paused_until + BURST  # No burst follows it.

    @property
    def is_full(self) -> bool:
        """Whether as many calls are running as may run at once."""
        return self._running >= (self.limit.concurrency or math.inf)

    @property
    def idle_seconds(self) -> float:
        """For how long no call has run, although one could have."""
        rates = self._next_by_requests, self._next_by_tokens, self._next_by_slowdown
        return 0 if self._running else max(0, self._clock() - max(self._last_active, *rates))

    @property
    def asked_seconds(self) -> float:
        """What is left of the wait that the provider asked for."""
        return max(0, self._slowdown.asked_until - self._clock())

    def _obstacle(self, burst: float) -> Obstacle | None:
        now, limit, found = self._clock(), self.limit, []
        if (wait := self._next_by_requests - burst - now) > 0:
            found.append(Obstacle(f"allows {limit.requests_per_minute:,} requests a minute", wait))
        if (wait := self._next_by_tokens - burst - now) > 0:
            found.append(Obstacle(f"allows {limit.tokens_per_minute:,} tokens a minute", wait))
        slowed = self._next_by_slowdown - burst if self._slowdown.rate(now) < math.inf else now
        if (wait := max(self._slowdown.paused_until, slowed) - now) > 0:
            found.append(Obstacle("has refused calls for coming too fast", wait, is_refusal=True))
        if self.is_full:
            found.append(Obstacle(f"allows {limit.concurrency:,} at once", 0))
        return max(found, key=lambda each: each.seconds, default=None)

    def _spacing(self) -> float:
        """The seconds between two places in a line."""
        spacings = [
            self._request_seconds,
            self._token_seconds * self._usual_tokens,
            1 / self._slowdown.rate(self._clock()),
        ]
        if self.limit.concurrency:
            # Nobody knows when a call will end, so others look twice as often as calls have ended.
            spacings.append((self._usual_seconds or MIN_WAIT) / self.limit.concurrency / 2)
        return max(spacings) or DEFAULT_SPACING


def _moving_mean(mean: float, value: float) -> float:
    return 0.8 * mean + 0.2 * value if mean else value
