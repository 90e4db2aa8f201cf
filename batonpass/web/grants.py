"""What a signed-in person may do, and with whose runs."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from batonpass import ConfigError
from batonpass.web.sign_in.identity import Identity

Role = Literal["view", "approve", "operate"]
ROLES: tuple[Role, ...] = get_args(Role)


@dataclass(frozen=True, kw_only=True)
class Grant:
    """Some roles, for the runs that have one of these labels or else for all runs."""

    roles: Collection[Role]
    """`view` reads, `approve` answers requests, and `operate` starts and steers runs.

    Each of the last two includes `view`, and neither includes the other.
    """
    labels: Collection[str] = ()
    all_labels: bool = False
    """Every run, also those that have no label."""

    def __post_init__(self) -> None:
        if isinstance(self.roles, str) or not set(self.roles) <= set(ROLES):
            raise ConfigError(f"roles must be a list from {ROLES}, unlike {self.roles!r}.")
        is_list = isinstance(self.labels, Collection) and not isinstance(self.labels, str)
        if not (is_list and all(isinstance(each, str) and each for each in self.labels)):
            raise ConfigError(f"labels must be a list of texts, unlike {self.labels!r}.")
        if not isinstance(self.all_labels, bool) or (self.all_labels and self.labels):
            raise ConfigError("A grant takes either labels or all_labels=True.")

    def _has(self, role: Role) -> bool:
        return role in self.roles or (role == "view" and bool(self.roles))


Granted = Grant | Sequence[Grant] | None
GrantsFunction = Callable[[Identity], Granted | Awaitable[Granted]]

EVERYTHING = Grant(roles=ROLES, all_labels=True)


def labels_for(grants: Sequence[Grant], role: Role) -> list[str] | None:
    """The labels for which these grants give the role. None stands for all of them."""
    giving = [grant for grant in grants if grant._has(role)]
    if any(grant.all_labels for grant in giving):
        return None
    return sorted({label for grant in giving for label in grant.labels})
