"""`RateLimit`: how fast a model or a tool may be called."""

import math
from dataclasses import dataclass

from batonpass.types.errors import ConfigError


@dataclass(frozen=True, kw_only=True, eq=False)
class RateLimit:
    """How fast a model or a tool may be called. What is left as None is not limited.

    It holds for each worker, unless it has `all_workers`.
    Tools that have the same `RateLimit` object share its allowance.
    """

    requests_per_minute: float | None = None
    """Calls are spread evenly over the minute."""
    tokens_per_minute: float | None = None
    """Input and output tokens together. Only for a model."""
    concurrency: int | None = None
    """How many calls may run at once."""
    all_workers: bool = False
    """Temporal holds `requests_per_minute` across all workers, as the rate of a task queue.

    For a tool with a `task_queue` of its own, or for the model that all agents use.
    """

    def __post_init__(self) -> None:
        for name in ("requests_per_minute", "tokens_per_minute"):
            rate = getattr(self, name)
            if rate is not None and not (type(rate) in (int, float) and 0.001 <= rate < math.inf):
                raise ConfigError(f"{name} must be a number of at least 0.001, not {rate!r}.")
        most = self.concurrency
        if most is not None and not (type(most) is int and most > 0):
            raise ConfigError(f"concurrency must be a positive whole number, not {most!r}.")
        if self.all_workers and (not self.requests_per_minute or self.tokens_per_minute or most):
            raise ConfigError(
                "A RateLimit with all_workers needs requests_per_minute, and can have no "
                "tokens_per_minute or concurrency, since Temporal limits only a task queue's rate."
            )


def check_tool_limit(owner: str, limit: object, task_queue: str | None) -> None:
    """Raise `ConfigError` unless `limit` is None, or can hold for a tool on that task queue."""
    if limit is None:
        return
    if not isinstance(limit, RateLimit):
        raise ConfigError(f"rate_limit of {owner} must be a RateLimit, not {limit!r}.")
    if limit.tokens_per_minute:
        raise ConfigError(f"rate_limit of {owner} cannot have tokens_per_minute, unlike a model's.")
    if limit.all_workers and not task_queue:
        raise ConfigError(
            f"rate_limit of {owner} cannot have all_workers, which is for a tool with a "
            "task_queue of its own."
        )
