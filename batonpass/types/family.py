"""The one signal that the workflows of a tree send each other."""

from batonpass.types.base import Wire
from batonpass.types.budget import Grant, Report
from batonpass.types.checkpoint import Handback
from batonpass.types.requests import Decision, Ticket, Withdrawal

FAMILY_SIGNAL = "batonpass"


class FamilySignal(Wire):
    """Holds one of the optional fields."""

    lineage: str
    """A later run under the same workflow id ignores it."""
    sender: int = 0
    """A child's task number."""

    # To the root.
    tickets: list[Ticket] = []
    withdrawal: Withdrawal | None = None
    # From the root.
    decisions: list[Decision] = []
    # To the parent.
    report: Report | None = None
    handback: Handback | None = None
    # From the parent.
    grant: Grant | None = None
    pause: bool = False
    """The parent is about to start it again."""
    stop: str | None = None
    """Why the parent will not, short of a retry."""
    close: bool = False
