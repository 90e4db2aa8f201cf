"""Call a tool, being exact about whether it may have run."""

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from batonpass.types.activities import TOOL, ToolInput, ToolOutcome
from batonpass.types.payloads import pack
from batonpass.types.requests import HAPPENED, RUN_AGAIN, Ask
from batonpass.types.steps import CallTool
from batonpass.types.usage import Usage
from batonpass.workflows.execution import Execution, Halted, cause_of
from batonpass.workflows.steps.outcome import conclude
from batonpass.workflows.ui import summaries

# The activity keeps to the tool's own time and attempts. These only catch a worker that cannot.
SPARE_SECONDS = 120
REPEATABLE = RetryPolicy(backoff_coefficient=1, maximum_attempts=100)
# Still retried, because a worker that does not know the tool leaves it to another.
AT_MOST_ONCE = RetryPolicy(
    backoff_coefficient=1,
    maximum_attempts=100,
    non_retryable_error_types=["TemporalTimeout:Heartbeat", "TemporalTimeout:StartToClose"],
)


async def call_tool(run: Execution, step: CallTool) -> None:
    if step.in_flight and not step.idempotent:
        outcome = ToolOutcome(status="unknown", text="the run was stopped during the call")
    else:
        async with run.tool_slots:
            outcome = await _perform(run, step)
    step.in_flight = False
    for artifact in outcome.artifacts:
        run.shelf.add(artifact)
    if outcome.ask:
        step.ask = outcome.ask
    elif outcome.status == "failed":
        run.fail(f"tool {step.name}", outcome.text)
    elif outcome.status != "unknown":
        conclude(run, step, outcome.text, is_error=outcome.status == "error")
    elif step.idempotent and run.aborted:
        step.in_flight = True  # A retry repeats it, under the same key.
    elif step.guarded:
        step.ask = Ask(
            kind="unknown_outcome",
            prompt=f"{step.name} may or may not have taken effect: {outcome.text}. Did it happen?",
            choices=[HAPPENED, RUN_AGAIN],
        )
    else:
        conclude(run, step, f"The outcome of this call is unknown: {outcome.text}.", is_error=True)


async def _perform(run: Execution, step: CallTool) -> ToolOutcome:
    payload = pack(
        ToolInput(
            caller=run.caller(),
            tool=step.name,
            arguments=step.arguments,
            key=run.key(step.id, step.name, step.arguments),
            idempotent=step.idempotent,
            in_flight=step.in_flight,
            decisions=step.decisions,
            artifacts=len(run.state.artifacts),
        )
    )
    await run.pace(payload)
    if not step.starts:
        await run.afford("tool_call")
        run.state.budget.usage += Usage(tool_calls=1)
    if run.halted:
        raise Halted
    step.starts, step.in_flight = step.starts + 1, True
    try:
        return await run.perform(
            TOOL,
            payload,
            summaries.tool(run.state, step),
            activity_id=step.activity_id,
            task_queue=step.task_queue,
            timeout=step.timeout + SPARE_SECONDS,
            retry_policy=REPEATABLE if step.idempotent else AT_MOST_ONCE,
            abort=lambda: run.aborted,
            # So that a tool which finishes all the same keeps its result.
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )
    except ActivityError as error:
        return ToolOutcome(status="unknown", text=f"its worker was lost ({cause_of(error)})")
