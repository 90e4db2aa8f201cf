"""The tool activity. It decides, by today's code, whether a call may start, and then runs it."""

import asyncio
import time
from contextlib import nullcontext, suppress
from typing import Any

from temporalio import activity

from batonpass.activities.attempts import Attempt, backoff, retryable
from batonpass.activities.model_calls import report_metrics
from batonpass.activities.quorum import Evidence
from batonpass.activities.runtime import Runtime, UnknownOnWorker
from batonpass.activities.steps import invalid_arguments
from batonpass.activities.telemetry import spans
from batonpass.activities.tool_attempt import NOT_STARTED, ToolAttempt, describe, is_run_stopped
from batonpass.activities.tool_files import with_files_stored
from batonpass.agents.action import UnknownApprovers
from batonpass.agents.base_tool import BaseTool
from batonpass.agents.context import Artifacts, ToolContext
from batonpass.agents.values import at, same
from batonpass.store.files import readable
from batonpass.types.approvers import NEEDS_NEWER_WORKER
from batonpass.types.base import MAX_PAYLOAD_BYTES, digest
from batonpass.types.requests import Decision
from batonpass.types.tool_calls import ToolInput, ToolOutcome

MAX_RESULT_BYTES = MAX_PAYLOAD_BYTES // 2
PREPARE_ATTEMPTS = 6
MAX_APPROVALS = 5
"""For one call. If its values change after each approval, an "always" would loop for ever."""
WORKER_LOST = ToolOutcome(status="unknown", text="its worker stopped during the call")


async def call_tool(runtime: Runtime, call: ToolInput, attempt: Attempt) -> ToolOutcome:
    # Temporal's Reset copies a scheduled activity, with its approval, into a new execution.
    if not (activity.info().workflow_run_id or "").endswith(call.execution or ""):
        return NOT_STARTED
    may_have_run = attempt.may_have_started or call.in_flight
    if may_have_run and not call.idempotent:
        return WORKER_LOST
    try:
        admitted = await _admit(runtime, call, attempt, may_have_run)
        if isinstance(admitted, ToolOutcome):
            return admitted
        ready, values = admitted
        stated = ready.tool.policy.rate_limit
        rate_limit = runtime.tool_limit(stated) if stated else None
        if rate_limit:
            await rate_limit.check(call.tool, attempt)
    except asyncio.CancelledError:
        if may_have_run:
            raise
        if is_run_stopped():
            return NOT_STARTED
        attempt.note_not_started()
        raise

    started = time.monotonic()
    with rate_limit.counted() if rate_limit else nullcontext(), spans.tool(call) as record:
        outcome = await ready.outcome(values)
        record(outcome)
    if outcome.ask:
        outcome.ask.argument_types = ready.tool.argument_types(values)
    with suppress(asyncio.CancelledError):  # The tool has run, so its outcome must be reported.
        await report_metrics(ready.loaded, ready.ctx, tool_seconds=time.monotonic() - started)
    outcome = await with_files_stored(runtime.store, outcome)
    if len(outcome.encode()) > MAX_RESULT_BYTES:
        limit = f"{MAX_RESULT_BYTES // 2**20} MiB"
        return ToolOutcome(status="error", text=f"The call ran, but its result is over {limit}.")
    return outcome


async def _admit(
    runtime: Runtime, call: ToolInput, attempt: Attempt, may_have_run: bool
) -> tuple[ToolAttempt, dict[str, Any]] | ToolOutcome:
    """The attempt and the tool's values, or else the outcome of a call that cannot start."""
    try:
        ready = await prepare(runtime, call, attempt)
    except UnknownOnWorker as error:
        attempt.decline(error, runtime.deploy_grace)
        if call.caller.agent in runtime.agents or may_have_run:
            return _not_run(may_have_run, str(error))
        # No model is left to read an error. The step stays open, with its approval, for a retry.
        return ToolOutcome(status="failed", text=str(error))
    except Exception as error:
        cause = describe(runtime, error)
        if attempt.tries >= PREPARE_ATTEMPTS:
            return _not_run(may_have_run, cause)
        attempt.note(unavailable=attempt.notes.get("unavailable", 0) + 1)
        attempt.note_not_started()
        raise retryable(cause, backoff(attempt.tries), "ToolUnavailable") from None
    tool, ctx = ready.tool, ready.ctx
    # An attempt that kills its worker cannot give up, so the next one does.
    is_used_up = ready.earlier_starts >= tool.policy.max_attempts
    if may_have_run and (is_used_up or not ready.is_idempotent):
        return WORKER_LOST
    try:
        values, shown = tool.resolve(call.arguments, call.shown)
    except Exception as error:
        cause = f"The tool has changed. {invalid_arguments(tool.name, error)}"
        return _not_run(may_have_run, cause)
    # A 0.1.0 workflow, which sends no `execution`, could not show a person the new values.
    unseen = (
        _unseen(ctx.approval, call.arguments | shown) if ctx.approval and call.execution else ""
    )
    is_approved = ctx.approval and ctx.approval.ok and not unseen
    if is_approved and not tool.has_approvers:
        return ready, values
    try:
        ask = await tool.gate(values, ctx, ready.loaded.always_key(tool))
    except UnknownApprovers as error:
        # The step stays open, with its approval, for a retry once the function is mended.
        failed = ToolOutcome(status="failed", text=str(error))
        return _not_run(True, str(error)) if may_have_run else failed
    if ask and is_approved:
        ask = Evidence(tool, ctx, call.arguments, _scope(call), call.decisions).ask_again(ask)
    if not ask:
        return ready, values
    if sum(each.ok and each.request.kind == "approval" for each in call.decisions) >= MAX_APPROVALS:
        changed = f"The values of {unseen} changed after every approval."
        return _not_run(may_have_run, changed if unseen else "No approval satisfied its approvers.")
    if unseen:
        ask.prompt += f" (Asked again, since this is not as it was approved: {unseen}.)"
    if ask.approvers:
        return ToolOutcome(status="error", text=NEEDS_NEWER_WORKER, signed_ask=ask, shown=shown)
    return ToolOutcome(ask=ask, shown=shown)


def _scope(call: ToolInput) -> list[Any]:
    """Empty, so that no vote fits, unless the call has the key and the workflow that it claims."""
    has_its_key = call.key == digest(*call.scope, call.tool, call.arguments)
    is_its_own = call.caller.run_id == activity.info().workflow_id
    return call.scope if has_its_key and is_its_own and call.execution else []


def _unseen(approval: Decision, arguments: dict[str, Any]) -> str:
    """The names of the arguments whose values the person who approved has not seen."""

    def was_seen(name: str) -> bool:
        approved = at(approval.arguments, name)
        # Whoever writes an object in an edit may leave fields to their defaults.
        is_edit = not same(approved, at(approval.request.arguments, name))
        return same(approved, arguments[name], more_fields=is_edit)

    return ", ".join(name for name in arguments if not was_seen(name))


def _not_run(may_have_run: bool, cause: str) -> ToolOutcome:
    if may_have_run:
        return ToolOutcome(status="unknown", text=f"it could not be tried again ({cause})")
    return ToolOutcome(status="error", text=f"This call did not run. {cause}")


async def prepare(runtime: Runtime, call: ToolInput, attempt: Attempt) -> ToolAttempt:
    loaded = runtime.agent(call.caller.agent)
    tool = await loaded.action(call.tool, call.caller, runtime.context(call.caller))
    if not isinstance(tool, BaseTool):
        raise UnknownOnWorker(f"{call.tool} is no longer a tool of {loaded.agent.name}.")
    wanted = tool.wants_artifacts or loaded.hook("before_tool") or loaded.hook("after_tool")
    artifacts = await runtime.cache.artifacts(call.artifacts if wanted else 0)
    ctx = ToolContext(
        **vars(runtime.context(call.caller)),
        idempotency_key=call.key,
        artifacts=Artifacts(readable(runtime.store, artifacts)),
        decisions=call.decisions,
    )
    return ToolAttempt(runtime, loaded, tool, call, ctx, attempt)
