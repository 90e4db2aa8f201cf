"""Call a tool, being exact about whether it may have run."""

import asyncio

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from batonpass.types.activities import TOOL, ToolInput, ToolOutcome
from batonpass.types.payloads import pack
from batonpass.types.requests import HAPPENED, RUN_AGAIN, Ask
from batonpass.types.steps import CallTool
from batonpass.types.usage import Usage
from batonpass.workflows.budget.component import Budgets
from batonpass.workflows.kernel.activities import cause_of
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.kernel.waiting import Halted
from batonpass.workflows.steps.results import Results
from batonpass.workflows.ui import summaries

# Recorded histories depend on this: changing it needs a `workflow.patched` marker.
MAX_TOOLS_IN_FLIGHT = 100

# The activity itself keeps to the tool's timeout and attempts. These bound a worker that cannot.
SPARE_SECONDS = 120
REPEATABLE = RetryPolicy(backoff_coefficient=1, maximum_attempts=100)
# This too is retried, because a worker that does not know the tool leaves it to another.
AT_MOST_ONCE = RetryPolicy(
    backoff_coefficient=1,
    maximum_attempts=100,
    non_retryable_error_types=["TemporalTimeout:Heartbeat", "TemporalTimeout:StartToClose"],
)


class ToolStep:
    def __init__(self, execution: Execution, budgets: Budgets, results: Results) -> None:
        self.execution, self.budgets, self.results = execution, budgets, results
        self._slots = asyncio.Semaphore(MAX_TOOLS_IN_FLIGHT)

    async def __call__(self, step: CallTool) -> None:
        if step.in_flight and not step.idempotent:
            outcome = ToolOutcome(status="unknown", text="the run was stopped during the call")
        else:
            async with self._slots:
                outcome = await self._call(step)
        self._record(step, outcome)

    async def _call(self, step: CallTool) -> ToolOutcome:
        execution = self.execution
        payload = pack(
            ToolInput(
                caller=execution.caller(),
                tool=step.name,
                arguments=step.arguments,
                key=execution.key(step.id, step.name, step.arguments),
                idempotent=step.idempotent,
                in_flight=step.in_flight,
                decisions=step.decisions,
                artifacts=len(execution.state.artifacts),
            )
        )
        await execution.pacer.make_room(payload)
        if not step.starts:
            await self.budgets.afford("tool_call")
            execution.state.budget.usage += Usage(tool_calls=1)
        if execution.halted:
            raise Halted
        step.starts, step.in_flight = step.starts + 1, True
        try:
            return await execution.activities.execute(
                TOOL,
                payload,
                summaries.tool(execution.state, step),
                activity_id=step.activity_id,
                task_queue=step.task_queue,
                timeout=step.timeout + SPARE_SECONDS,
                retry_policy=REPEATABLE if step.idempotent else AT_MOST_ONCE,
                abort=lambda: execution.aborted,
                # A tool that finishes although it was cancelled keeps its result.
                cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
            )
        except ActivityError as error:
            return ToolOutcome(status="unknown", text=f"its worker was lost ({cause_of(error)})")

    def _record(self, step: CallTool, outcome: ToolOutcome) -> None:
        step.in_flight = False
        for artifact in outcome.artifacts:
            self.results.artifacts.add(artifact)
        if outcome.ask:
            step.ask = outcome.ask
        elif outcome.status == "failed":
            self.execution.fail(f"tool {step.name}", outcome.text)
        elif outcome.status != "unknown":
            self.results.record(step, outcome.text, is_error=outcome.status == "error")
        elif step.idempotent and self.execution.aborted:
            step.in_flight = True  # A retry repeats it, under the same key.
        elif step.guarded:
            prompt = f"{step.name} may or may not have taken effect: {outcome.text}. Did it happen?"
            step.ask = Ask(kind="unknown_outcome", prompt=prompt, choices=[HAPPENED, RUN_AGAIN])
        else:
            text = f"The outcome of this call is unknown: {outcome.text}."
            self.results.record(step, text, is_error=True)
