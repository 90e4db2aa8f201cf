"""What a worker remembers of each model and key, so that one tenant's trouble is not another's."""

import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass

from batonpass.activities.limits.limiter import Limiter
from batonpass.agents.model import Model
from batonpass.agents.rate_limit import RateLimit

FORGET_AFTER = 600
NO_LIMIT = RateLimit()


@dataclass
class Account:
    """One model, as it is reached with one key."""

    model: Model
    """Held so that, while it is known here by its `id`, no other object gets that `id`."""
    limiter: Limiter
    is_unavailable: bool = False
    """A fallback has replaced it, and it has not answered since."""


class Accounts:
    def __init__(
        self, limits: Mapping[str, RateLimit], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.limits, self._clock = limits, clock
        self._accounts: dict[Hashable, Account] = {}
        self._forgot_at = clock()

    def of(self, model: Model) -> Account:
        """A model with no `rate_limit_key` shares its account with no other object."""
        key = model.name, getattr(model, "rate_limit_key", None) or id(model)
        if key not in self._accounts:
            self._forget_idle()
            limit = self.limits.get(model.name, NO_LIMIT)
            self._accounts[key] = Account(model, Limiter(limit, self._clock))
        return self._accounts[key]

    def _forget_idle(self) -> None:
        if self._clock() - self._forgot_at > FORGET_AFTER / 10:
            self._forgot_at = self._clock()
            self._accounts = {
                key: account
                for key, account in self._accounts.items()
                if account.limiter.idle_seconds < FORGET_AFTER
            }
