"""Searching the audit trail, which is in the store."""

from collections.abc import Sequence
from datetime import datetime
from typing import TypedDict

from batonpass.client.search.clauses import labels_in
from batonpass.client.search.finding import check_limit
from batonpass.store import Store
from batonpass.types.audit import AuditEntry
from batonpass.types.errors import Refused
from batonpass.types.listing import Page


class AuditFilters(TypedDict, total=False):
    """The filters of `Client.audit`. An entry must match all that are given."""

    since: datetime | None
    until: datetime | None
    run: str | None
    label: str | Sequence[str] | None
    tool: str | None
    person: str | None


async def find_entries(
    store: Store, filters: AuditFilters, oldest_first: bool, limit: int, page: str | None
) -> Page[AuditEntry]:
    check_limit(limit)
    times, tags = {}, {}
    if labels := labels_in(filters.get("label")):
        tags["label"] = labels
    for name, value in {**filters, "label": None}.items():
        if name not in AuditFilters.__annotations__:
            raise TypeError(f"audit() got an unexpected keyword argument {name!r}")
        kind = datetime if name in ("since", "until") else str
        if not isinstance(value, kind | None):
            raise Refused(f"{name} must be a {kind.__name__}, unlike {value!r}.")
        if isinstance(value, datetime):
            times[name] = value if value.tzinfo else value.astimezone()
        elif isinstance(value, str):
            tags[name] = [value]
    since, until = times.get("since"), times.get("until")
    return await store.audit.find(tags, since, until, oldest_first, limit, page)
