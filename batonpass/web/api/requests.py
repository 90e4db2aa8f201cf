"""Open requests and their answers."""

from typing import Any

from fastapi import APIRouter

from batonpass.web.access import Caller

router = APIRouter(tags=["Requests"])


@router.get("/requests")
async def list_requests(access: Caller) -> dict[str, Any]:
    found = await access.requests()
    return {"requests": found, "next_page": found.next_page}
