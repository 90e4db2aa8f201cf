"""A run's artifacts, of which files are one kind."""

from fastapi import APIRouter, Response

from batonpass.types import Artifact
from batonpass.web.access import Caller
from batonpass.web.api.bodies import Body
from batonpass.web.downloads import download

router = APIRouter(prefix="/runs/{run:path}", tags=["Runs"])


class Artifacts(Body):
    artifacts: list[Artifact]


@router.get("/artifacts")
async def list_artifacts(access: Caller, run: str) -> Artifacts:
    """Every version of this agent's artifacts so far, oldest first."""
    return Artifacts(artifacts=await (await access.run(run)).artifacts())


@router.get(
    "/download",
    response_class=Response,
    responses={200: {"content": {"application/octet-stream": {}}, "description": "Its bytes."}},
)
async def download_artifact(
    access: Caller, run: str, name: str, version: int | None = None
) -> Response:
    """A file or any other artifact, by default its latest version."""
    return await download(access, run, name, version=version)
