"""An agent's artifacts, laid out to be read, and each one as a download."""

from fastapi import APIRouter
from starlette.requests import Request as HttpRequest
from starlette.responses import Response

from batonpass.web.access import Caller
from batonpass.web.downloads import download
from batonpass.web.pages.rendering import render

router = APIRouter()


@router.get("/artifacts")
async def artifacts_page(http: HttpRequest, access: Caller, run: str, name: str = "") -> Response:
    """Every version of the one that is named, or else the latest of each."""
    every = await (await access.run(run)).artifacts()
    latest = {each.name: each for each in every}.values()
    shown = [each for each in reversed(every) if each.name == name] if name else list(latest)
    return render(http, "artifacts.html", run=run, name=name, artifacts=shown)


@router.get("/file")
async def file(
    access: Caller, run: str, name: str, version: int | None = None, file: str | None = None
) -> Response:
    return await download(access, run, name, version=version, file=file)
