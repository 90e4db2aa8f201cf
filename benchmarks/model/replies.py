"""What the model says. It shares the machine with the contenders, so it parses no request."""

import json
import re
from dataclasses import dataclass, field
from itertools import count, pairwise

from benchmarks.script import HELPER_PROMPT, cue, last_cue

DELTAS = 10
"""In how many pieces a call or a short answer is streamed."""
ids = count()


@dataclass
class Part:
    """An answer, or the arguments of a call to `tool`, in the pieces of its stream."""

    deltas: list[str]
    tool: str | None = None
    id: int = field(default_factory=lambda: next(ids))

    @property
    def text(self) -> str:
        return "".join(self.deltas)


def pace(request: bytes) -> tuple[float, int]:
    """The seconds that the reply takes, and the words of an answer."""
    slow = re.search(rb"<<slow (\d+) (\d+)>>", request)
    return (int(slow[1]) / 1e3, int(slow[2])) if slow else (0, 0)


def reply_to(request: bytes, words: int) -> list[Part]:
    match last_cue(request):
        case "look", [left, size] if left:
            return [_call("lookup", left=left, size=size)]
        case "fan", [children]:
            return [_call("helper", input=HELPER_PROMPT) for _ in range(children)]
        case "refunds", [calls]:
            return [_call("refund") for _ in range(calls)]
        case "refund", [0]:
            return [_call("refund")]
        case "refund", [depth]:
            return [_call(f"level{depth - 1}", input=cue("refund", depth - 1))]
    done = cue("done", sum(map(int, re.findall(rb"<<done (\d+)>>", request))))
    return [Part(["word "] * (words - 1) + [done] if words else _cut(done))]


def _call(tool: str, **arguments: object) -> Part:
    return Part(_cut(json.dumps(arguments)), tool)


def _cut(text: str) -> list[str]:
    cuts = [len(text) * number // DELTAS for number in range(DELTAS + 1)]
    return [text[start:end] for start, end in pairwise(cuts)]
