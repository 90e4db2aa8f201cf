"""The tool activity. It checks scope and approval again, against today's code, and runs it."""

import asyncio
import logging
import time
from typing import Any

from temporalio import activity

from batonpass.activities.attempts import Attempt, backoff, retryable
from batonpass.activities.model_calls import report_metrics
from batonpass.activities.runtime import LoadedAgent, Runtime, UnknownOnWorker
from batonpass.activities.steps import invalid_arguments
from batonpass.activities.telemetry import spans
from batonpass.agents.base_tool import BaseTool, OutcomeUnknown, ToolError
from batonpass.agents.context import Artifacts, Suspended, ToolContext, suspension_in
from batonpass.types.activities import ToolInput, ToolOutcome
from batonpass.types.artifacts import as_text
from batonpass.types.base import MAX_PAYLOAD_BYTES, explain
from batonpass.types.requests import Ask

logger = logging.getLogger("batonpass")

CANCEL_GRACE_SECONDS = 3
"""A cancelled run's tool may still finish in this time, and then its result is kept."""
MAX_RESULT_BYTES = MAX_PAYLOAD_BYTES // 2
PREPARE_ATTEMPTS = 6
WORKER_LOST = "its worker stopped during the call"


async def call_tool(runtime: Runtime, call: ToolInput, attempt: Attempt) -> ToolOutcome:
    may_have_run = attempt.may_have_started or call.in_flight
    if may_have_run and not call.idempotent:
        return ToolOutcome(status="unknown", text=WORKER_LOST)
    try:
        loaded, tool, ctx = await _prepare(runtime, call)
    except UnknownOnWorker as error:
        attempt.decline(error, runtime.deploy_grace)
        if call.caller.agent in runtime.agents or may_have_run:
            return _not_run(may_have_run, str(error))
        # No model is left to read an error. The step stays open, with its approval, for a retry.
        return ToolOutcome(status="failed", text=str(error))
    except Exception as error:
        if attempt.tries >= PREPARE_ATTEMPTS:
            return _not_run(may_have_run, explain(error))
        if not attempt.may_have_started:
            attempt.note(idle_until=attempt.number)
        raise retryable(explain(error), backoff(attempt.tries), "ToolUnavailable") from None
    if may_have_run and not tool.policy.idempotent:
        return ToolOutcome(status="unknown", text=WORKER_LOST)
    try:
        values = tool.parse(call.arguments)
    except Exception as error:
        cause = f"The tool has changed. {invalid_arguments(tool.name, error)}"
        return _not_run(may_have_run, cause)
    if not ctx.approval and (ask := await tool.gate(values, ctx, loaded.always_key(tool))):
        return ToolOutcome(ask=ask)

    started = time.monotonic()
    with spans.tool(call) as record:
        outcome = await _outcome(loaded, tool, values, ctx, attempt, call.idempotent)
        record(outcome)
    await report_metrics(loaded, ctx, tool_seconds=time.monotonic() - started)
    if len(outcome.encode()) > MAX_RESULT_BYTES:
        limit = f"{MAX_RESULT_BYTES // 2**20} MiB"
        return ToolOutcome(status="error", text=f"The call ran, but its result is over {limit}.")
    return outcome


def _not_run(may_have_run: bool, cause: str) -> ToolOutcome:
    if may_have_run:
        return ToolOutcome(status="unknown", text=f"it could not be tried again ({cause})")
    return ToolOutcome(status="error", text=f"This call did not run. {cause}")


async def _prepare(runtime: Runtime, call: ToolInput) -> tuple[LoadedAgent, BaseTool, ToolContext]:
    loaded = runtime.agent(call.caller.agent)
    tool = await loaded.action(call.tool, call.caller, runtime.context(call.caller))
    if not isinstance(tool, BaseTool):
        raise UnknownOnWorker(f"{call.tool} is no longer a tool of {loaded.agent.name}.")
    wanted = tool.wants_artifacts or loaded.hook("before_tool") or loaded.hook("after_tool")
    ctx = ToolContext(
        **vars(runtime.context(call.caller)),
        idempotency_key=call.key,
        artifacts=Artifacts(await runtime.cache.artifacts(call.artifacts if wanted else 0)),
        decisions=call.decisions,
    )
    return loaded, tool, ctx


async def _outcome(
    loaded: LoadedAgent,
    tool: BaseTool,
    values: dict[str, Any],
    ctx: ToolContext,
    attempt: Attempt,
    idempotent: bool,
) -> ToolOutcome:
    policy = tool.policy
    repeatable = idempotent and policy.idempotent and attempt.tries < policy.max_attempts
    work = asyncio.create_task(_run(loaded, tool, values, ctx))
    cut_short = await _watch(work, tool.timeout)
    ended = cut_short or work.result()
    if isinstance(ended, ToolOutcome):
        return ended
    unknown = isinstance(ended, str | OutcomeUnknown)
    cause = explain(ended) if isinstance(ended, Exception) and not unknown else str(ended)
    details = activity.cancellation_details()
    if repeatable and not (details and details.cancel_requested):
        raise retryable(cause, backoff(attempt.tries), "ToolFailed")
    if unknown:
        return ToolOutcome(status="unknown", text=cause)
    if policy.on_error == "ask":
        prompt = f"{tool.name} failed: {cause}. Try it again?"
        return ToolOutcome(status="error", ask=Ask(kind="error", prompt=prompt, data=cause))
    return ToolOutcome(status="failed" if policy.on_error == "fail" else "error", text=cause)


async def _watch(work: asyncio.Task[Any], timeout: float) -> str | None:
    """Wait for the tool. If it does not end, say why. A thread cannot be stopped, only left."""
    try:
        await asyncio.wait([work], timeout=timeout)
        cause = f"it did not finish within {timeout:g} seconds"
    except asyncio.CancelledError:
        details = activity.cancellation_details()
        cause = "its worker shut down during the call"
        if details and details.cancel_requested:
            cause = "the run was stopped during the call"
            await asyncio.wait([work], timeout=CANCEL_GRACE_SECONDS)
    return cause if work.cancel() or work.cancelled() else None


async def _run(
    loaded: LoadedAgent, tool: BaseTool, values: dict[str, Any], ctx: ToolContext
) -> ToolOutcome | Exception:
    """The tool between its hooks. An exception is returned where the tool's policy decides."""
    stage = "vetoed"
    try:
        result = await loaded.fire("before_tool", ctx, tool.name, values)
        stage = "running"
        if result is None:
            result = await tool.run(values, ctx)
        stage = "ran"
        replaced = await loaded.fire("after_tool", ctx, tool.name, values, result)
        text = as_text(result if replaced is None else replaced)
        return ToolOutcome(text=text, artifacts=ctx.artifacts._written)
    except (Exception, SystemExit, Suspended, BaseExceptionGroup) as error:
        if ask := suspension_in(error):
            return ToolOutcome(ask=ask)
        cause = as_text(str(error)) if isinstance(error, ToolError) else explain(error)
        if stage == "vetoed":
            return ToolOutcome(status="error", text=f"This call was vetoed. {cause}")
        if stage == "ran":
            return ToolOutcome(
                status="error", text=f"The call ran, but its result is withheld. {cause}"
            )
        if isinstance(error, ToolError):
            return ToolOutcome(status="error", text=cause)
        logger.warning("The tool %s raised", tool.name, exc_info=True)
        return error if isinstance(error, Exception) else RuntimeError(cause)
