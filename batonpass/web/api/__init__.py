"""The JSON API, under `/api`."""

from fastapi import APIRouter

from batonpass.web.api import requests

router = APIRouter(prefix="/api")
router.include_router(requests.router)
