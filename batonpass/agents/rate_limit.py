"""`RateLimit`: how fast a model or a tool may be called."""

import math
from dataclasses import dataclass

from batonpass.types.errors import ConfigError


@dataclass(frozen=True, kw_only=True, eq=False)
class RateLimit:
    """How fast each worker may call a model or a tool. What is left as None is not limited.

    Tools that have the same `RateLimit` object share its allowance.
    """

    requests_per_minute: float | None = None
    """Calls are spread evenly over the minute."""
    tokens_per_minute: float | None = None
    """Input and output tokens together. Only for a model."""
    concurrency: int | None = None
    """How many calls may run at once."""
    all_workers: bool = False
    """Temporal holds `requests_per_minute` across all workers. For a tool with a `task_queue`."""

    def __post_init__(self) -> None:
        for name in ("requests_per_minute", "tokens_per_minute"):
            rate = getattr(self, name)
            if rate is not None and not (type(rate) in (int, float) and 0.001 <= rate < math.inf):
                raise ConfigError(f"{name} must be a number of at least 0.001, not {rate!r}.")
        most = self.concurrency
        if most is not None and not (type(most) is int and most > 0):
            raise ConfigError(f"concurrency must be a positive whole number, not {most!r}.")
        if self.all_workers and (self.requests_per_minute is None or most is not None):
            raise ConfigError(
                "A RateLimit with all_workers needs requests_per_minute, and can have no "
                "concurrency, since Temporal limits only a task queue's rate."
            )
