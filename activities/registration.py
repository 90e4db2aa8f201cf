"""The activities, as Temporal sees them."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError

from batonpass.activities import (
    answers,
    audit,
    children,
    conversations,
    deferred,
    lifecycle,
    quorum,
    steps,
    transfer,
)
from batonpass.activities.attempts import Attempt, non_retryable
from batonpass.activities.runtime import Runtime, UnknownOnWorker
from batonpass.activities.telemetry import spans
from batonpass.activities.tool import call_tool
from batonpass.activities.tool_attempt import NOT_STARTED, is_run_stopped
from batonpass.activities.turn import take_turn
from batonpass.store.deferred import DeferredInput, EncodedResult
from batonpass.store.outages import StoreUnavailable
from batonpass.types import activities as names
from batonpass.types.activities import Activity, In, Out
from batonpass.types.base import explain
from batonpass.types.errors import ConfigError, Refused
from batonpass.types.payloads import pack, unpack
from batonpass.types.redaction import redacted_traceback
from batonpass.types.tool_calls import ToolInput


def turn_activity(runtime: Runtime) -> Callable[..., Any]:
    return define(runtime, names.TURN, take_turn)


def activities(runtime: Runtime) -> list[Callable[..., Any]]:
    return [
        turn_activity(runtime),
        define(runtime, names.TOOL, call_tool),
        define(runtime, names.FINISH_CALL, deferred.finish_call),
        define(runtime, names.APPLY_EDIT, steps.apply_edit),
        define(runtime, names.CHECK, answers.check),
        define(runtime, names.VERIFY, quorum.verify_answer),
        define(runtime, names.RECHECK, quorum.recheck),
        define(runtime, names.NOTIFY, answers.notify),
        define(runtime, names.WRITE_AUDIT, audit.write_audit),
        define(runtime, names.DESCRIBE, lifecycle.describe),
        define(runtime, names.CLOSE, lifecycle.close),
        define(runtime, names.STORE_TRANSCRIPT, lifecycle.store_transcript),
        define(runtime, names.STOP_CHILDREN, children.stop_children),
        define(runtime, names.CLAIM, conversations.claim),
        define(runtime, names.SAVE, conversations.save),
    ]


def define(
    runtime: Runtime,
    kind: Activity[In, Out],
    work: Callable[[Runtime, In, Attempt], Awaitable[Out]],
) -> Callable[..., Any]:
    @activity.defn(name=kind.name)
    async def run(input: DeferredInput) -> EncodedResult:
        attempt = Attempt()
        with attempt.beating():
            try:
                payload = await transfer.retrieve_input(input, attempt)
            except asyncio.CancelledError:
                if kind.name == names.TOOL.name and attempt.did_nothing and is_run_stopped():
                    return await input.encode(pack(NOT_STARTED))
                raise
            with _as_failures(runtime, attempt):
                asked = unpack(payload, kind.takes)
                if caller := getattr(asked, "caller", None):
                    spans.work_for(caller)
                if isinstance(asked, ToolInput):
                    attempt.tool, attempt.at_most_once = asked.tool, not asked.idempotent
                async with transfer.excusing_queries(runtime.store, attempt):
                    result = await work(runtime, asked, attempt)
                return await transfer.store_result(input, result, attempt)

    return run


@contextmanager
def _as_failures(runtime: Runtime, attempt: Attempt) -> Iterator[None]:
    """Turn each exception into a failure that tells Temporal whether to try again."""
    try:
        yield
    except UnknownOnWorker as error:
        attempt.decline(error, runtime.deploy_grace)
        raise non_retryable(str(error), "NotOnAnyWorker") from None
    except (ConfigError, Refused) as error:
        raise non_retryable(str(error), type(error).__name__) from None
    except ApplicationError:
        raise
    except Exception as error:
        if isinstance(error, StoreUnavailable) and attempt.may_be_repeated:
            raise attempt.without_store(str(error)) from None
        trace = redacted_traceback(error)
        activity.logger.warning("%s failed\n%s", activity.info().activity_type, trace)
        # `explain` shortens the message, which unlike a payload cannot go to the store.
        raise ApplicationError(
            explain(error),
            type=type(error).__name__,
            non_retryable=not attempt.may_be_repeated,
        ) from None
