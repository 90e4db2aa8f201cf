"""The pages for people. They are rendered here, and one small script keeps them current.

Every page is directly under the app's prefix and names its run in the query. So all links are
relative, and a run's id may hold any character.
"""

from pathlib import Path

from fastapi import APIRouter, FastAPI
from starlette.staticfiles import StaticFiles

from batonpass.web.pages import artifacts, history, inbox, operating, request, runs
from batonpass.web.pages.rendering import error_page
from batonpass.web.pages.searches import RecentSearches


def add_pages(app: FastAPI) -> None:
    router = APIRouter(include_in_schema=False)
    for module in (inbox, request, runs, operating, artifacts, history):
        router.include_router(module.router)
    app.include_router(router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    app.state.site.error_page = error_page
    app.state.recent_searches = RecentSearches()
