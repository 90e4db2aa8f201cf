"""Call a tool, being exact about whether it may have run."""

import asyncio

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError

from batonpass.types.activities import (
    APPLY_EDIT,
    FINISH_CALL,
    STORE_OUTAGE_SECONDS,
    TOOL,
    EditInput,
)
from batonpass.types.base import OFFLOAD_BYTES
from batonpass.types.jobs import Deferred
from batonpass.types.payloads import pack, pack_brief
from batonpass.types.requests import HAPPENED, RUN_AGAIN, RUNS_AGAIN, Ask
from batonpass.types.steps import CallTool
from batonpass.types.tool_calls import FinishCallInput, ToolInput, ToolOutcome
from batonpass.types.usage import Usage
from batonpass.workflows.audit.component import AuditTrail
from batonpass.workflows.budget.component import Budgets
from batonpass.workflows.jobs.component import Jobs
from batonpass.workflows.kernel.activities import cause_of
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.kernel.pacing import current_task
from batonpass.workflows.kernel.waiting import Halted
from batonpass.workflows.steps.results import Results
from batonpass.workflows.ui import summaries

# Recorded histories depend on these: changing one needs a `workflow.patched` marker.
MAX_TOOLS_IN_FLIGHT = 100
UNPACED_BYTES = 2**20
"""This much fits in a workflow task beside what the pacer lets in."""

# The activity itself keeps to the tool's timeout and attempts. These bound a worker that cannot.
SPARE_SECONDS = 120
REPEATABLE = RetryPolicy(backoff_coefficient=1, maximum_attempts=100)
# This too is retried, because a worker that does not know the tool leaves it to another.
AT_MOST_ONCE = RetryPolicy(
    backoff_coefficient=1,
    maximum_attempts=100,
    non_retryable_error_types=["TemporalTimeout:Heartbeat", "TemporalTimeout:StartToClose"],
)
CHECK_RETRIES = RetryPolicy(backoff_coefficient=1, maximum_attempts=10)


class ToolStep:
    def __init__(
        self,
        execution: Execution,
        audit: AuditTrail,
        budgets: Budgets,
        jobs: Jobs,
        results: Results,
    ) -> None:
        self.execution, self.budgets, self.jobs, self.results = execution, budgets, jobs, results
        self._audit = audit
        self._slots = asyncio.Semaphore(MAX_TOOLS_IN_FLIGHT)
        self._released_in, self._released_bytes = 0, 0
        """A workflow task, and the size of the calls that the budget has released in it."""

    async def __call__(self, step: CallTool) -> None:
        if step.deferred:
            return self._record(step, await self._finish(step, step.deferred))
        was_in_flight = step.in_flight
        if was_in_flight and not step.idempotent:
            outcome = ToolOutcome(status="unknown", text="the run was stopped during the call")
        else:
            async with self._slots:
                outcome = await self._call(step)
        if outcome.not_started and self.execution.aborted:
            step.in_flight = was_in_flight
            raise Halted
        if outcome.status == "unknown" and not step.guarded:
            step.guarded = await self._has_gained_approval(step)
        self._record(step, outcome)

    async def _call(self, step: CallTool) -> ToolOutcome:
        execution, call = self.execution, self._input(step)
        # Measured without `execution`, so that 0.1.0's histories are paced as they were.
        await self._wait_to_start(step, pack(call))
        call.execution = workflow.info().run_id[-12:]
        step.starts, step.in_flight = step.starts + 1, True
        try:
            return await execution.activities.execute(
                TOOL,
                pack_brief(call, pack(call)),
                summaries.tool(execution.state, step),
                activity_id=step.activity_id,
                task_queue=step.task_queue,
                timeout=step.timeout + SPARE_SECONDS + STORE_OUTAGE_SECONDS,
                retry_policy=REPEATABLE if step.idempotent else AT_MOST_ONCE,
                abort=lambda: execution.aborted,
                # A tool that finishes although it was cancelled keeps its result.
                cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
            )
        except ActivityError as error:
            return ToolOutcome(status="unknown", text=f"its worker was lost ({cause_of(error)})")
        except Halted as halted:
            # No worker held the activity. An idempotent call may be between two attempts, but
            # any other is given a new attempt only when the last one did not start the tool.
            cause = halted.__cause__
            if isinstance(cause, ActivityError) and not (cause.started_event_id or step.idempotent):
                step.in_flight = False
            raise

    def _input(self, step: CallTool) -> ToolInput:
        execution = self.execution
        return ToolInput(
            caller=execution.caller(),
            tool=step.name,
            arguments=step.arguments,
            shown=step.shown,
            key=execution.key(step.id, step.name, step.arguments),
            idempotent=step.idempotent,
            in_flight=step.in_flight,
            decisions=step.decisions,
            scope=execution.scope(step.id) if step.approvers else [],
            artifacts=len(execution.state.artifacts),
        )

    async def _finish(self, step: CallTool, deferred: Deferred) -> ToolOutcome:
        """Wait for a deferred call's result, and have a worker put it through `after_tool`."""
        execution, job = self.execution, await self.jobs.wait_for(deferred)
        outcome = await execution.activities.call(
            FINISH_CALL,
            FinishCallInput(call_id=step.id, call=self._input(step), job=job),
            summaries.finish_call(execution.state, step),
            task_queue=step.task_queue,
            abort=lambda: execution.aborted,
        )
        step.deferred = None
        if job and job.expired:
            # The model reads an error, but the vendor may yet do what it was asked.
            self._audit.conclude(step, "unknown", outcome.text)
        return outcome

    async def _wait_to_start(self, step: CallTool, payload: RawValue) -> None:
        """Wait for room in a workflow task, and charge the call's first start to the budget."""
        execution, budget = self.execution, self.execution.state.budget
        await execution.pacer.make_room(payload)
        charge = Usage(tool_calls=0 if step.starts else 1)
        if not step.starts:
            paced_in = current_task()
            await self.budgets.afford("tool_call")
            budget.usage += charge
            if current_task() != paced_in and self._must_be_paced_again(payload):
                await execution.pacer.make_room(payload)
        if execution.halted:
            budget.usage -= charge
            raise Halted

    def _must_be_paced_again(self, payload: RawValue) -> bool:
        """The room that was made for a call is gone once it has waited for the budget."""
        if self._released_in != current_task():
            self._released_in, self._released_bytes = current_task(), 0
        self._released_bytes += min(len(payload.payload.data), OFFLOAD_BYTES)
        return self._released_bytes > UNPACED_BYTES and workflow.patched("pace-after-budget")

    async def _has_gained_approval(self, step: CallTool) -> bool:
        """Whether a deploy has given the tool `needs_approval` since the model called it."""
        execution = self.execution
        if execution.aborted:
            return step.is_approved
        if not workflow.patched("check-unknown-outcomes"):
            return False
        if step.is_approved:
            return True
        # This activity makes a step of any arguments, by today's code.
        call = EditInput(caller=execution.caller(), tool=step.name, arguments=step.arguments)
        try:
            today = await execution.activities.call(
                APPLY_EDIT,
                call,
                summaries.check_tool(execution.state, step),
                abort=lambda: execution.aborted,
                retry_policy=CHECK_RETRIES,
            )
        except ActivityError:
            return False
        return isinstance(today.step, CallTool) and today.step.guarded

    def _record(self, step: CallTool, outcome: ToolOutcome) -> None:
        step.in_flight = False
        for artifact in outcome.artifacts:
            self.results.artifacts.add(artifact)
        if outcome.shown is not None:
            step.shown = outcome.shown
        if ask := outcome.ask or outcome.signed_ask:
            step.ask = ask
        elif outcome.deferred and workflow.patched("outside-jobs"):
            step.deferred = outcome.deferred
        elif outcome.status == "failed":
            self._audit.conclude(step, "failed", outcome.text)
            self.execution.fail(f"tool {step.name}", outcome.text)
        elif outcome.status != "unknown":
            self.results.record(step, outcome.text, outcome.status == "error", outcome.files)
        elif step.idempotent and self.execution.aborted:
            step.in_flight = True  # A retry repeats it, under the same key.
        elif step.guarded:
            prompt = f"{step.name} may or may not have taken effect: {outcome.text}. Did it happen?"
            step.ask = Ask(kind="unknown_outcome", prompt=prompt, choices=[HAPPENED, RUN_AGAIN])
        else:
            text = f"The outcome of this call is unknown: {outcome.text}."
            self.results.record(step, text, is_error=True)
        if step.ask and step.ask.kind in RUNS_AGAIN:
            step.ask.approvers = step.approvers
