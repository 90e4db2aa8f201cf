"""The small activities at an execution's start and end."""

from batonpass.activities.attempts import Attempt
from batonpass.activities.runtime import Runtime
from batonpass.store.segments import write_segment
from batonpass.types.activities import (
    CloseInput,
    DescribeInput,
    LogTail,
    Nothing,
    Profiles,
    SealInput,
)
from batonpass.types.messages import Segment


async def describe(runtime: Runtime, given: DescribeInput, attempt: Attempt) -> Profiles:
    runtime.admit(given.admit)
    known = filter(None, map(runtime.agents.get, given.agents))
    return Profiles(profiles={served.agent.name: runtime.profile(served) for served in known})


async def close(runtime: Runtime, given: CloseInput, attempt: Attempt) -> Nothing:
    served = runtime.agent(given.caller.agent)
    await served.fire("on_close", runtime.context(given.caller), given.reason)
    return Nothing()


async def seal(runtime: Runtime, given: SealInput, attempt: Attempt) -> Segment:
    log = await runtime.transcripts.log(LogTail(start=given.end))
    return await write_segment(runtime.store, log[given.start :])
