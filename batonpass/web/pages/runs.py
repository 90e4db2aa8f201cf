"""The list of runs, and each run's page."""

from typing import Any
from urllib.parse import quote

from fastapi import APIRouter
from starlette.requests import Request as HttpRequest
from starlette.responses import Response

from batonpass import Run
from batonpass.web.access import Access, Caller
from batonpass.web.pages import story
from batonpass.web.pages.paging import PAGE_SIZE
from batonpass.web.pages.rendering import redirect, render
from batonpass.web.site import site_of
from batonpass.web.streams import EventStream

LAST_STEPS = 200
"""How many of each agent's steps are shown, unless the person asks for all."""

router = APIRouter()


@router.get("/runs")
async def list_runs(
    http: HttpRequest,
    access: Caller,
    state: str = "",
    agent: str = "",
    label: str = "",
    page: str = "",
) -> Response:
    filters = {"state": state, "agent": agent.strip(), "label": label.strip()}
    given = {name: each for name, each in filters.items() if each}
    if state not in ("", "running", "suspended", "idle"):
        given["status"] = given.pop("state")
    runs = await access.runs(limit=PAGE_SIZE, page=page or None, **given)
    return render(
        http,
        "runs.html",
        runs=runs,
        page=page,
        filters=filters,
        is_filtered=bool(given),
        labels=access.labels(),
        can_start=access.labels("operate") != [],
    )


@router.get("/run")
async def run_page(
    http: HttpRequest, access: Caller, id: str, all: bool = False, sent: str = ""
) -> Response:
    run, page = await _root(http, access, id)
    if run.id != id:
        return redirect("run", id=run.id, all=all)
    tree, _ = await story.so_far(run)
    requests, last = story.open_requests(tree), None if all else LAST_STEPS
    return render(http, "run.html", tree=tree, requests=requests, page=page, last=last, sent=sent)


@router.get("/run-changes")
async def run_changes(http: HttpRequest, access: Caller, id: str, all: bool = False) -> Response:
    run, page = await _root(http, access, id)
    return EventStream(http, story.live(run, page, None if all else LAST_STEPS))


async def _root(http: HttpRequest, access: Access, id: str) -> tuple[Run[Any], dict[str, Any]]:
    """The run that has this id or this child, and what its page shows besides the steps."""
    run, origin = await access.run_with_origin(id)
    if run.id != origin.root_id:
        run = access.client.get(origin.root_id)
    ui = site_of(http).temporal_ui
    namespace, workflow = quote(access.client.temporal.namespace, ""), quote(run.id, "")
    return run, {
        "id": run.id,
        "label": origin.label,
        "can_operate": access.may("operate", origin.label),
        "can_raise_limits": access.labels("operate") is None,
        "in_temporal": ui and f"{ui}/namespaces/{namespace}/workflows/{workflow}",
    }
