"""The inbox: the open requests that wait for this person."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query
from starlette.requests import Request as HttpRequest
from starlette.responses import Response

from batonpass.types import Page, Request
from batonpass.web.access import Caller
from batonpass.web.pages.paging import PAGE_SIZE, filled
from batonpass.web.pages.rendering import render
from batonpass.web.pages.searches import RecentSearches

FROM_ONE_RUN = 5
"""At most this many of a run's requests are listed, so that one run cannot bury the others."""
IN_A_RUN = 100
"""How many requests each page of one run's list has."""

router = APIRouter()


@router.get("/")
async def inbox(
    http: HttpRequest,
    access: Caller,
    whose: str = "",
    kind: str = "",
    agent: str = "",
    label: str = "",
    page: str = "",
    refresh: bool = False,
) -> Response:
    """`refresh` is set by the script, which can do with a search that is a moment old."""
    can_approve = access.labels("approve") != []
    mine = can_approve and whose != "all"
    filters = {"kind": kind, "agent": agent.strip(), "label": label.strip()}
    given = {name: each for name, each in filters.items() if each}

    recent: RecentSearches = http.app.state.recent_searches
    person, searching = access.identity.person, access
    if mine:
        searching = replace(access, grants=[g for g in access.grants if "approve" in g.roles])

    async def search(page: str | None) -> Page[Request]:
        options: dict[str, Any] = {"limit": PAGE_SIZE, "page": page, **given}
        key = repr([searching.labels(), options])
        fresh = partial(searching.requests, **options)
        every = await (recent.shared(key, fresh) if refresh else fresh())
        found = Page(each for each in every if not mine or each.waits_for(person))
        found.next_page = every.next_page
        return found

    found, listed = await filled(search, page or None), []
    counts = Counter[str]()
    for request in found:
        counts[request.root_id] += 1
        if counts[request.root_id] <= FROM_ONE_RUN:
            listed.append(request)
    return render(
        http,
        "inbox.html",
        requests=listed,
        unlisted={id: n - FROM_ONE_RUN for id, n in counts.items() if n > FROM_ONE_RUN},
        total=len(found),
        page=page,
        next_page=found.next_page,
        filters=filters | {"whose": whose},
        is_filtered=bool(given),
        mine=mine,
        can_approve=can_approve,
        labels=access.labels(),
    )


@router.get("/waiting")
async def waiting_in_a_run(
    http: HttpRequest, access: Caller, run: str, page: Annotated[int, Query(ge=0)] = 0
) -> Response:
    requests = await (await access.run(run)).pending()
    start, end = page * IN_A_RUN, (page + 1) * IN_A_RUN
    return render(
        http,
        "waiting.html",
        run=run,
        requests=requests[start:end],
        total=len(requests),
        page=page,
        next_page=page + 1 if requests[end:] else None,
    )
