"""When a request with approvers is next due for a reminder or an escalation."""

from collections.abc import Iterator
from datetime import datetime

from batonpass.types.requests import OpenRequest


def escalations(asked: OpenRequest) -> Iterator[tuple[int, datetime]]:
    """Each of the request's approvers that has yet to escalate, by its index, with the time."""
    request = asked.request
    if request.quorum:
        for index, each in enumerate(request.quorum.approvers):
            if each.escalate_after and index not in request.quorum.escalated:
                yield index, request.opened_at + each.escalate_after


def next_reminder(asked: OpenRequest) -> datetime | None:
    """Counted from the last one, so that an outage is followed by one reminder and not by many."""
    request = asked.request
    if not (request.quorum and asked.notify):
        return None
    intervals = [each.remind_every for each in request.quorum.approvers if each.remind_every]
    return (asked.reminded_at or request.opened_at) + min(intervals) if intervals else None


def next_due(asked: OpenRequest) -> datetime | None:
    times = [next_reminder(asked), *(time for _, time in escalations(asked))]
    return min(filter(None, times), default=None)
