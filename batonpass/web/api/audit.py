"""The audit trail."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query

from batonpass.types import AuditEntry
from batonpass.web.access import Caller
from batonpass.web.api.bodies import Paged, Paging

router = APIRouter(tags=["Requests"])


class AuditFilters(Paging):
    run: str | None = None
    tool: str | None = None
    person: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    oldest_first: bool = False


class Entries(Paged):
    entries: list[AuditEntry]


@router.get("/audit")
async def search_audit(access: Caller, filters: Annotated[AuditFilters, Query()]) -> Entries:
    """Past requests, votes, decisions and outcomes, newest first."""
    found = await access.audit(**dict(filters))
    return Entries(entries=found, next_page=found.next_page)
