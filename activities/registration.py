"""The activities, as Temporal sees them."""

from collections.abc import Awaitable, Callable
from typing import Any

from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from batonpass.activities import answers, conversations, lifecycle, steps
from batonpass.activities.attempts import Attempt, non_retryable
from batonpass.activities.runtime import Runtime, UnknownOnWorker
from batonpass.activities.telemetry import spans
from batonpass.activities.tool import call_tool
from batonpass.activities.turn import take_turn
from batonpass.types import activities as names
from batonpass.types.activities import Activity, In, Out
from batonpass.types.base import explain
from batonpass.types.errors import ConfigError, Refused
from batonpass.types.payloads import pack, unpack


def activities(runtime: Runtime) -> list[Callable[..., Any]]:
    return [
        _define(runtime, names.TURN, take_turn),
        _define(runtime, names.TOOL, call_tool),
        _define(runtime, names.APPLY_EDIT, steps.apply_edit),
        _define(runtime, names.CHECK, answers.check),
        _define(runtime, names.NOTIFY, answers.notify),
        _define(runtime, names.DESCRIBE, lifecycle.describe),
        _define(runtime, names.CLOSE, lifecycle.close),
        _define(runtime, names.STORE_TRANSCRIPT, lifecycle.store_transcript),
        _define(runtime, names.CLAIM, conversations.claim),
        _define(runtime, names.SAVE, conversations.save),
    ]


def _define(
    runtime: Runtime,
    kind: Activity[In, Out],
    work: Callable[[Runtime, In, Attempt], Awaitable[Out]],
) -> Callable[..., Any]:
    @activity.defn(name=kind.name)
    async def run(payload: RawValue) -> RawValue:
        attempt = Attempt()
        try:
            with attempt.beating():
                asked = unpack(payload, kind.takes)
                if caller := getattr(asked, "caller", None):
                    spans.work_for(caller)
                return pack(await work(runtime, asked, attempt))
        except UnknownOnWorker as error:
            attempt.decline(error, runtime.deploy_grace)
            raise non_retryable(str(error), "NotOnAnyWorker") from None
        except (ConfigError, Refused) as error:
            raise non_retryable(str(error), type(error).__name__) from None
        except ApplicationError:
            raise
        except Exception as error:
            # Bounded, since a failure's message is not offloaded to the store.
            activity.logger.warning("%s failed", kind.name, exc_info=True)
            raise ApplicationError(explain(error), type=type(error).__name__) from None

    return run
