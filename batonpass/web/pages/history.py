"""Past decisions, from the audit trail."""

from datetime import UTC, date, datetime, time
from typing import Any

from fastapi import APIRouter
from starlette.requests import Request as HttpRequest
from starlette.responses import Response

from batonpass.types import AuditEntry, Page
from batonpass.web.access import Caller
from batonpass.web.pages.paging import filled
from batonpass.web.pages.rendering import render
from batonpass.web.problems import Problem

ENTRIES_AT_ONCE = 100

router = APIRouter()


@router.get("/history")
async def history(
    http: HttpRequest,
    access: Caller,
    show: str = "",
    person: str = "",
    tool: str = "",
    run: str = "",
    label: str = "",
    until: str = "",
    page: str = "",
) -> Response:
    filters = {"person": person, "tool": tool, "run": run, "label": label, "until": until}
    given: dict[str, Any] = {name: each.strip() for name, each in filters.items() if each.strip()}
    if "until" in given:
        given["until"] = _end_of(given["until"])

    async def search(page: str | None) -> Page[AuditEntry]:
        found = await access.audit(limit=ENTRIES_AT_ONCE, page=page, **given)
        found[:] = [each for each in found if show == "all" or each.type == "decision"]
        return found

    return render(
        http,
        "history.html",
        entries=await filled(search, page or None),
        page=page,
        filters=filters | {"show": show},
        is_filtered=bool(given),
        labels=access.labels(),
    )


def _end_of(day: str) -> datetime:
    try:
        return datetime.combine(date.fromisoformat(day), time.max, UTC)
    except ValueError:
        raise Problem(422, "invalid", "until must be a date, such as 2026-03-31.") from None
