"""Finishes a call whose wait is over. Its tool does not run again, but `after_tool` is fired."""

from datetime import UTC, datetime

from batonpass.activities.attempts import Attempt
from batonpass.activities.runtime import Runtime, UnknownOnWorker
from batonpass.activities.tool import prepare
from batonpass.activities.tool_attempt import WITHHELD, describe
from batonpass.activities.tool_files import with_files_stored
from batonpass.types.artifacts import as_text
from batonpass.types.tool_calls import FinishCallInput, ToolOutcome


async def finish_call(runtime: Runtime, waited: FinishCallInput, attempt: Attempt) -> ToolOutcome:
    call, job = waited.call, waited.job
    if job and job.expired:
        text = f"The job {job.name} was started, but it gave no result in time. It may yet finish."
        return ToolOutcome(status="error", text=text)
    result = job.data if job else f"It is now {datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}."
    if not runtime.agent(call.caller.agent).hook("after_tool"):
        return ToolOutcome(text=as_text(result))
    try:
        ready = await prepare(runtime, call, attempt)
        values, _ = ready.tool.resolve(call.arguments, call.shown)
        return await with_files_stored(runtime.store, await ready.finish(values, result))
    except Exception as error:
        if isinstance(error, UnknownOnWorker):
            attempt.decline(error, runtime.deploy_grace)
        return ToolOutcome(status="error", text=WITHHELD + describe(runtime, error))
