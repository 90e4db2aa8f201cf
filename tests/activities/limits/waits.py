from batonpass.client.core.executions import is_waiting_for_limit
from tests.waiting import eventually


async def limit_of(run):
    """Why a step of the run waits for a rate limit, once one does."""

    async def check():
        pending = (await run.handle.describe()).raw_description.pending_activities
        return [each.last_failure.message for each in pending if is_waiting_for_limit(each)]

    return (await eventually(check))[0]
