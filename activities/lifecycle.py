"""The small activities at an execution's start and end."""

from batonpass.activities.attempts import Attempt
from batonpass.activities.runtime import Runtime
from batonpass.store.segments import write_segment
from batonpass.types.activities import (
    CloseInput,
    DescribeInput,
    Nothing,
    Profiles,
    StoreTranscriptInput,
)
from batonpass.types.messages import Segment
from batonpass.types.pages import TranscriptTail


async def describe(runtime: Runtime, asked: DescribeInput, attempt: Attempt) -> Profiles:
    runtime.admit(asked.admit)
    known = filter(None, map(runtime.agents.get, asked.agents))
    return Profiles(profiles={loaded.agent.name: runtime.profile(loaded) for loaded in known})


async def close(runtime: Runtime, asked: CloseInput, attempt: Attempt) -> Nothing:
    loaded = runtime.agent(asked.caller.agent)
    await loaded.fire("on_close", runtime.context(asked.caller), asked.reason)
    return Nothing()


async def store_transcript(
    runtime: Runtime, asked: StoreTranscriptInput, attempt: Attempt
) -> Segment:
    transcript = await runtime.cache.transcript(TranscriptTail(start=asked.end))
    return await write_segment(runtime.store, transcript[asked.start :])
