"""Retrieving an activity's input and storing its result, also while the store is away."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from temporalio.client import WorkflowQueryFailedError
from temporalio.common import RawValue
from temporalio.service import RPCError

from batonpass.activities.attempts import Attempt
from batonpass.sdk_private import ExternalStorageError
from batonpass.store import Store
from batonpass.store.deferred import DeferredInput, EncodedResult
from batonpass.types.base import Wire, explain
from batonpass.types.payloads import INLINE_BYTES, belongs_in_store, pack, pack_brief
from batonpass.types.tool_calls import ToolOutcome

T = TypeVar("T")
logger = logging.getLogger("batonpass.store")


async def retrieve_input(input: DeferredInput, attempt: Attempt) -> RawValue:
    """The activity's input. On a failure the step is left, unstarted, to the next attempt."""
    try:
        return await input.retrieve()
    except asyncio.CancelledError:
        attempt.note_not_started()
        raise
    except Exception as error:
        # Whatever the cause is, a worker with the right store and keys may yet take the step.
        attempt.note_not_started()
        raise attempt.without_store(_cause(error)) from None


async def store_result(input: DeferredInput, result: Wire, attempt: Attempt) -> EncodedResult:
    """The activity's result, ready to be sent. The work is done, so a cancel does not drop it."""
    payload = pack_brief(result, pack(result))
    try:
        if belongs_in_store(payload.payload):
            return await uninterrupted(asyncio.create_task(input.encode(payload)))
        return await input.encode(payload)
    except ExternalStorageError as error:
        cause = _cause(error)
    payload = pack(result, store_from=INLINE_BYTES)
    if not belongs_in_store(payload.payload):
        logger.warning("%s A large result goes into the run's history instead.", cause)
        return await input.encode(payload)
    if isinstance(result, ToolOutcome):
        logger.warning("%s The result of %s is lost.", cause, attempt.tool)
        return await input.encode(pack(_without_result(result, cause)))
    raise attempt.without_store(cause)


@asynccontextmanager
async def excusing_queries(store: Store, attempt: Attempt) -> AsyncIterator[None]:
    """Wait for the store if a query in the block fails while the store is away.

    An activity queries its workflow for a transcript or artifacts, and a workflow that is itself
    waiting for the store cannot reply.
    """
    try:
        yield
    except Exception as error:
        causes = error, error.__context__
        in_query = any(isinstance(each, RPCError | WorkflowQueryFailedError) for each in causes)
        if not (in_query and attempt.may_be_repeated and (cause := await store.outage())):
            raise
        await store._probe()
        raise attempt.without_store(cause, delay=0) from None


async def uninterrupted(storing: asyncio.Task[T]) -> T:
    """The task's result, even if the activity is cancelled meanwhile.

    This does not hold a cancelled activity up, since its wait for the store ends by itself.
    """
    while not storing.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([storing])
    return storing.result()


def _without_result(outcome: ToolOutcome, cause: str) -> ToolOutcome:
    if outcome.status == "ok" and not outcome.ask:
        return ToolOutcome(status="error", text=f"The call ran, but its result is lost. {cause}")
    return ToolOutcome(status="unknown", text=f"its outcome could not be stored ({cause})")


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, ExternalStorageError) else explain(error)
