"""The JSON API, under `/api`."""

from fastapi import APIRouter, Depends
from fastapi.security import HTTPBearer

from batonpass.web.api import artifacts, audit, commands, conversations, events, requests, runs
from batonpass.web.api.bodies import Error

router = APIRouter(
    prefix="/api",
    # This only tells OpenAPI of the token. The guard has checked the sign-in by now.
    dependencies=[Depends(HTTPBearer(auto_error=False))],
    responses={
        "4XX": {"model": Error, "description": "The request was refused."},
        "5XX": {"model": Error, "description": "Something that the server needs has failed."},
    },
    generate_unique_id_function=lambda route: route.name,
)
# A child's id has slashes in it, so `/runs/{run}` matches every path below it and must come last.
for module in (requests, audit, conversations, commands, events, artifacts, runs):
    router.include_router(module.router)
