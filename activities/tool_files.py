"""The files that a tool returns or writes: its outcome gets references, and the store the bytes."""

import asyncio
from typing import Any

from temporalio import activity

from batonpass.activities.transfer import uninterrupted
from batonpass.agents.base_tool import ToolError
from batonpass.agents.context import Artifacts
from batonpass.agents.returned_files import without_files
from batonpass.store import Store
from batonpass.store.files import store_artifacts, store_file
from batonpass.types.artifacts import as_text
from batonpass.types.errors import BatonpassError
from batonpass.types.files import MAX_FILES
from batonpass.types.payloads import INLINE_BYTES
from batonpass.types.tool_calls import ToolOutcome


def outcome_of(result: Any, artifacts: Artifacts, *, was_replaced: bool) -> ToolOutcome:
    """A hook that replaces a result also keeps that result's files from the model."""
    if was_replaced:
        artifacts._shown.clear()
    rest, files = without_files(result)
    for file in files:
        artifacts._show(file)
    if len(artifacts._shown) > MAX_FILES:
        raise ToolError(f"It has more than {MAX_FILES} files.")
    return ToolOutcome(text=as_text(rest), artifacts=artifacts._written, files=artifacts._shown)


async def with_files_stored(store: Store, outcome: ToolOutcome) -> ToolOutcome:
    """The tool has run, so neither a cancel nor the store's failure may make it run again.

    If the store cannot take the files, an outcome that fits into history keeps their bytes.
    """
    if not (outcome.files or any(each.is_file for each in outcome.artifacts)):
        return outcome
    try:
        return await uninterrupted(asyncio.create_task(_store(store, outcome)))
    except BatonpassError as error:
        if len(outcome.encode()) < INLINE_BYTES:
            return outcome
        return ToolOutcome(status="error", text=f"The call ran, but its result is lost. {error}")


async def _store(store: Store, outcome: ToolOutcome) -> ToolOutcome:
    # Within one execution, a file that is returned again and again is stored once.
    scope = activity.info().workflow_run_id
    artifacts = await store_artifacts(store, outcome.artifacts, scope)
    pairs = zip(outcome.artifacts, artifacts, strict=True)
    stored = {(old.name, old.file.id): new.file for old, new in pairs if old.file}
    files = [
        stored.get((file.name, file.id)) or await store_file(store, file, scope)
        for file in outcome.files
    ]
    return outcome.model_copy(update={"artifacts": artifacts, "files": files})
