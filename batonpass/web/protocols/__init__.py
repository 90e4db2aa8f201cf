"""The chat protocols, for customers. Each has a file of its own, and the other files serve both."""

from fastapi import APIRouter

from batonpass.web.protocols import ag_ui, ai_sdk

router = APIRouter(prefix="/api/chat/{agent}", tags=["Chat protocols"])
router.include_router(ai_sdk.router)
router.include_router(ag_ui.router)
