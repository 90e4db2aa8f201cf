"""One attempt at a call that is free to run: the tool between its hooks, within its timeout."""

import asyncio
import logging
import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from temporalio import activity
from temporalio.client import AsyncActivityCancelledError

from batonpass.activities.attempts import CONFIRM_SECONDS, Attempt, backoff, retryable
from batonpass.activities.runtime import LoadedAgent, Runtime
from batonpass.activities.tool_files import outcome_of
from batonpass.agents.base_tool import BaseTool, OutcomeUnknown, ToolError
from batonpass.agents.context import ToolContext, suspension_in
from batonpass.agents.generators import run_generators
from batonpass.types.artifacts import as_text
from batonpass.types.base import explain
from batonpass.types.jobs import Deferred
from batonpass.types.redaction import redact, redacted_traceback
from batonpass.types.requests import Ask
from batonpass.types.tool_calls import ToolInput, ToolOutcome

logger = logging.getLogger("batonpass")

CANCEL_GRACE_SECONDS = 3
"""A cancelled run's tool may still finish in this time, and then its result is kept."""

WITHHELD = "The call ran, but its result is withheld. "
STOPPED = "the run was stopped during the call"
NOT_STARTED = ToolOutcome(
    status="unknown", text="the run was stopped before the call", not_started=True
)


@dataclass
class Unconfirmed:
    """Temporal did not say that this attempt is still wanted, so the tool was not started."""

    cause: str


@dataclass
class ToolAttempt:
    runtime: Runtime
    loaded: LoadedAgent
    tool: BaseTool
    call: ToolInput
    ctx: ToolContext
    attempt: Attempt
    _has_started: bool = False

    @property
    def is_idempotent(self) -> bool:
        """The tool was so when the model called it, and still is."""
        return self.call.idempotent and self.tool.policy.idempotent

    @cached_property
    def earlier_starts(self) -> int:
        """How many attempts before this one may have started the tool.

        The first start is not announced, which saves a heartbeat. Each later one is, so that
        attempts which Temporal gave to the open polls of a frozen worker do not count.
        """
        notes = self.attempt.notes
        had_a_try = self.attempt.tries - notes.get("unavailable", 0) > 1
        return max(notes.get("starts", 0), int(had_a_try))

    async def outcome(self, values: dict[str, Any]) -> ToolOutcome:
        """Raises a retryable error if another attempt is to be made."""
        policy, attempt = self.tool.policy, self.attempt
        if self.earlier_starts:
            attempt.note(starts=self.earlier_starts + 1)
        work = asyncio.create_task(self._run(values))
        ended = await _watch(work, self.tool.timeout) or work.result()
        if isinstance(ended, ToolOutcome):
            return ended
        if isinstance(ended, Unconfirmed):
            unavailable = attempt.notes.get("unavailable", 0) + 1
            attempt.note(unavailable=unavailable, starts=self.earlier_starts)
            attempt.note_not_started()
            raise retryable(ended.cause, backoff(attempt.tries), "NotConfirmed")
        may_have_run = self._has_started or self.is_idempotent
        if isinstance(ended, str) and is_run_stopped() and not may_have_run:
            return NOT_STARTED
        cause = ended if isinstance(ended, str) else describe(self.runtime, ended)
        has_attempts_left = self.earlier_starts + 1 < policy.max_attempts
        if self.is_idempotent and has_attempts_left and not is_run_stopped():
            raise retryable(cause, backoff(self.earlier_starts + 1), "ToolFailed")
        if isinstance(ended, str | OutcomeUnknown):
            return ToolOutcome(status="unknown", text=cause)
        if policy.on_error == "ask":
            prompt = f"{self.tool.name} failed: {cause}. Try it again?"
            return ToolOutcome(status="error", ask=Ask(kind="error", prompt=prompt, data=cause))
        return ToolOutcome(status="failed" if policy.on_error == "fail" else "error", text=cause)

    async def _run(self, values: dict[str, Any]) -> ToolOutcome | Unconfirmed | BaseException:
        """An exception is returned where the tool's policy decides what becomes of it."""
        loaded, tool, ctx = self.loaded, self.tool, self.ctx
        preface = "This call was vetoed. "
        try:
            result = await loaded.fire("before_tool", ctx, tool.name, values)
            preface = ""
            if result is None:
                if obstacle := await self._confirm():
                    return obstacle
                self._has_started = True
                result = await tool.run(values, ctx)
            result = await run_generators(result)
            if isinstance(result, Deferred):
                text = "The call has begun, but this run cannot wait for its result."
                return ToolOutcome(text=text, deferred=result, artifacts=ctx.artifacts._written)
            preface = WITHHELD
            return await self.finish(values, result)
        except (asyncio.CancelledError, GeneratorExit):
            raise
        except BaseException as error:
            if ask := suspension_in(error):
                return ToolOutcome(ask=ask)
            if not isinstance(error, ToolError):
                trace = redacted_traceback(error)
                logger.warning("A call of the tool %s raised\n%s", tool.name, trace)
            if preface or isinstance(error, ToolError):
                return ToolOutcome(status="error", text=preface + describe(self.runtime, error))
            return error

    async def finish(self, values: dict[str, Any], result: Any) -> ToolOutcome:
        """The outcome of a call with this result, which `after_tool` may replace."""
        replaced = await self.loaded.fire("after_tool", self.ctx, self.tool.name, values, result)
        if replaced is not None:
            result = await run_generators(replaced)
        return outcome_of(result, self.ctx.artifacts, was_replaced=replaced is not None)

    async def _confirm(self) -> ToolOutcome | Unconfirmed | None:
        """Ask Temporal whether this attempt is still wanted. None means that it is.

        A worker that was frozen may hold an attempt that Temporal has given up, and that a person
        has since rejected or had run again. Only the first start of an idempotent call that
        needed no approval may go ahead without a timely confirmation.
        """
        if self.is_idempotent and not (self.ctx.approval or self.earlier_starts):
            is_late = await self.attempt.may_be_given_up()
            return self._unconfirmed("it may have been given up") if is_late else None
        asked_at = time.monotonic()
        try:
            await self.attempt.confirm()
        except AsyncActivityCancelledError as error:
            if error.details and error.details.cancel_requested:
                may_have_run = self.attempt.may_have_started or self.call.in_flight
                return ToolOutcome(status="unknown", text=STOPPED) if may_have_run else NOT_STARTED
            cause = "its activity was paused or reset"
        except Exception as error:
            cause = explain(error)
        else:
            if time.monotonic() - asked_at < CONFIRM_SECONDS:
                return None
            cause = "the reply came too late"
        return self._unconfirmed(cause)

    def _unconfirmed(self, cause: str) -> Unconfirmed:
        message = f"{self.tool.name} was not started: Temporal did not confirm the call ({cause})"
        logger.warning("%s", message)
        return Unconfirmed(message)


async def _watch(work: asyncio.Task[Any], timeout: float) -> str | None:
    """Wait for the tool. If it does not end, say why. A thread cannot be stopped, only left."""
    try:
        await asyncio.wait([work], timeout=timeout)
        cause = f"it did not finish within {timeout:g} seconds"
    except asyncio.CancelledError:
        cause = "its worker shut down during the call"
        if is_run_stopped():
            cause = STOPPED
            await asyncio.wait([work], timeout=CANCEL_GRACE_SECONDS)
    return cause if work.cancel() or work.cancelled() else None


def is_run_stopped() -> bool:
    """Whether the workflow has cancelled this activity."""
    details = activity.cancellation_details()
    return bool(details and details.cancel_requested)


def describe(runtime: Runtime, error: BaseException) -> str:
    """An exception as a model, and the run's history, get it."""
    if isinstance(error, ToolError | OutcomeUnknown):
        return redact(as_text(str(error)))
    return type(error).__name__ if runtime.error_details == "type" else explain(error)
