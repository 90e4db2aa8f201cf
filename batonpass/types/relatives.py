"""The one signal that the workflows of a tree send each other."""

from typing import Annotated, Self

from batonpass.types.audit import AuditEntry
from batonpass.types.base import Wire, stored_as
from batonpass.types.budget import Grant, Report
from batonpass.types.checkpoint import ChildResult
from batonpass.types.jobs import EndedJob, JobWaiter
from batonpass.types.requests import Decision, OpenRequest, Withdrawal

RELATIVE_SIGNAL = "batonpass"


class RelativeSignal(Wire):
    """Besides `lineage` and `sender`, it holds one piece of news."""

    lineage: str
    """A later run under the same workflow id ignores it."""
    sender: int = 0
    """A child's task number."""

    # To the root.
    requests: Annotated[list[OpenRequest], stored_as("tickets")] = []
    withdrawal: Withdrawal | None = None
    audit: list[AuditEntry] = []
    """Entries that a child could not write before it had to end."""
    job_waiter: JobWaiter | None = None
    # From the root.
    ended_job: EndedJob | None = None
    decisions: list[Decision] = []
    # To the parent.
    report: Report | None = None
    child_result: Annotated[ChildResult | None, stored_as("handback")] = None
    busy: bool = False
    """A slow tool keeps it from pausing."""
    free: bool = False
    """That tool has finished."""
    # From the parent.
    grant: Grant | None = None
    pause: bool = False
    """The parent is about to start it again."""
    pause_within: float | None = None
    """Goes with `pause`: if its tools take longer than this, it says `busy` and goes on."""
    stop: str | None = None
    """Why the parent will not, short of a retry."""
    close: bool = False

    def brief(self) -> Self:
        if not self.decisions:
            return self
        return self.model_copy(update={"decisions": [each.brief() for each in self.decisions]})
