"""Why an execution is stopping."""

import re
from dataclasses import dataclass
from typing import Literal

from temporalio import workflow

from batonpass.types.base import shorten
from batonpass.types.budget import Limit
from batonpass.types.checkpoint import EndStatus

BY_WORKFLOW = r"^Cancel requested by workflow with run id \S+ with reason: "

_WEAKEST_FIRST = (
    "continue",
    "paused",
    "idle",
    "incomplete",
    "asking",
    "done",
    "failed",
    "cancelled",
)


@dataclass(frozen=True)
class Ending:
    status: EndStatus | Literal["continue"]
    reason: str | None = None
    limit: Limit | None = None
    abort: bool = False
    """Cancel the activities and children in flight. Otherwise they may finish or pause."""

    @property
    def is_final(self) -> bool:
        """False if another execution will go on from this one without anybody retrying it."""
        return self.status not in ("continue", "paused", "idle")

    def overrides(self, earlier: "Ending") -> bool:
        """For instance, a run that is about to continue as new can still be cancelled."""
        return _WEAKEST_FIRST.index(self.status) > _WEAKEST_FIRST.index(earlier.status)


def cancellation() -> Ending:
    """The ending of a workflow that Temporal has asked to cancel."""
    # Where a workflow cancels another, the SDK puts its own words before the reason.
    reason = re.sub(BY_WORKFLOW, "", workflow.cancellation_reason() or "")
    return Ending("cancelled", shorten(reason, 1000) or None, abort=True)


class Stop(Exception):
    """Raise it anywhere to give the execution this ending."""

    def __init__(self, ending: Ending) -> None:
        self.ending = ending
