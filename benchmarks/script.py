"""What every contender is asked to do: the cues that steer the model, and the tools.

A prompt or a tool's result ends with a cue, and the model obeys the last cue of its request:

    <<look N SIZE>>   call `lookup` N times, one a turn, for results of SIZE bytes
    <<fan N>>         call `helper` N times at once; each is a child that looks up once
    <<refund DEPTH>>  delegate DEPTH levels down, and call `refund` there
    <<refunds N>>     call `refund` N times at once
    <<done N>>        answer with the sum of every such N in the request

A prompt may begin with `<<slow MS WORDS>>`. Each reply then takes MS milliseconds, and the answer
has WORDS words, of which its cue is the last.

So an answer counts the results that reached the model, and a run that lost one is caught.
The peers' environments import this too, so it uses only the standard library.
"""

import os
import time

INSTRUCTIONS = "Use your tools to do what is asked."
MAX_TURNS = 10_000
"""In place of each contender's own limit, which the longer scenarios would pass."""
USES_CHAT = os.environ.get("BENCH_FORMAT") == "chat"
"""Whether this worker calls Chat Completions, and not the Responses API."""
STREAMS = "BENCH_STREAM" in os.environ
"""Whether this peer asks for a stream, as batonpass always does."""


def cue(verb: str, *numbers: int) -> str:
    return f"<<{verb} {' '.join(map(str, numbers))}>>"


def last_cue(text: bytes) -> tuple[str, list[int]]:
    start = text.rindex(b"<<") + 2
    verb, *numbers = text[start : text.index(b">>", start)].decode().split()
    return verb, [int(number) for number in numbers]


HELPER_PROMPT = cue("look", 1, 0)


async def lookup(left: int, size: int) -> str:
    """Look up the next record."""
    return (cue("done", 1) + cue("look", left - 1, size)).rjust(size, "x")


async def refund() -> str:
    """Refund the order."""
    # As the only term of the sum, the moment of starting comes back as the run's answer.
    return cue("done", time.time_ns())
