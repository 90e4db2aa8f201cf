"""The `on_close` hook, which fires when a run ends and when an agent hands off."""

from contextlib import suppress

from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from batonpass.types.activities import CLOSE, CloseInput
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.ui import summaries


async def fire_on_close(execution: Execution, reason: str) -> None:
    # If an agent stops in its first turn, it is not known whether it has the hook, or even
    # exists. The activity then gets only one attempt.
    if (has_hook := execution.state.profile.on_close) is not False:
        with suppress(ActivityError):
            await execution.activities.call(
                CLOSE,
                CloseInput(caller=execution.caller(), reason=reason),
                summaries.close(execution.state),
                retry_policy=RetryPolicy(maximum_attempts=3 if has_hook else 1),
            )
