"""Where to cut a transcript, so that what comes before the cut can be summarised.

A cut never parts a call from its result, and never takes a message that no model has read. Each
takes at least one more of the model's turns than the cut before it, so compaction cannot loop.
"""

from collections.abc import Sequence
from itertools import accumulate

from batonpass.activities.context.view import (
    CHARS_PER_TOKEN,
    View,
    fixed_size,
    last_summary,
    size_of,
)
from batonpass.agents.model import ModelRequest
from batonpass.types.messages import Entry

KEPT_SHARE = 0.25
"""How much of a full context stays word for word."""


def for_size(
    transcript: Sequence[Entry], view: View, request: ModelRequest, compact_at: int | None
) -> int | None:
    """The cut for a context that has passed `compact_at` tokens, if one is worth a model call."""
    if compact_at is None:
        return None
    limit = compact_at * CHARS_PER_TOKEN
    if fixed_size(request) + view.size <= limit:
        return None
    _, start = last_summary(transcript)
    cut = _choose(transcript, start, limit * KEPT_SHARE)
    return cut if cut and sum(map(size_of, transcript[start:cut])) > limit * KEPT_SHARE else None


def for_overflow(transcript: Sequence[Entry]) -> int | None:
    """The cut for a context that the provider has refused, if any is left."""
    _, start = last_summary(transcript)
    if cut := _choose(transcript, start, sum(map(size_of, transcript[start:])) * KEPT_SHARE):
        return cut
    # As a last resort, the model reads its latest results only in summary.
    turns = _turns(transcript, start)
    return _next_message(transcript, turns[-1]) if turns else None


def _choose(transcript: Sequence[Entry], start: int, room: float) -> int | None:
    """The first cut that keeps at most `room`, or else the last that takes no unread message."""
    cuts = [_next_message(transcript, turn) for turn in _turns(transcript, start)]
    if cuts and transcript[cuts[-1] - 1].role == "tool":
        cuts.pop()
    before = [0, *accumulate(map(size_of, transcript[start:]))]
    fitting = (cut for cut in cuts if before[-1] - before[cut - start] <= room)
    return next(fitting, cuts[-1] if cuts else None)


def _turns(transcript: Sequence[Entry], start: int) -> list[int]:
    return [at for at in range(start, len(transcript)) if transcript[at].role == "assistant"]


def _next_message(transcript: Sequence[Entry], turn: int) -> int:
    """Where a model's turn ends: after the results of its calls."""
    return next(
        (at for at in range(turn + 1, len(transcript)) if transcript[at].role != "tool"),
        len(transcript),
    )
