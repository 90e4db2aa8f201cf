"""The calls that the model makes in each turn of each task.

Most runs are seeded trees. A fault that needs a certain tree starts a run whose id ends in the
tree's name, such as `r7-large`.

Once the last worker of 0.1.0 has gone, the ids begin with `n` in place of `r`. Only those runs use
quorums, outside jobs, files, background tasks and streaming.
"""

import hashlib
import random

from tests.chaos.ledger import run_of
from tests.model_server import ToolCall

LARGE_SHARE = 0.04
TOOL_WEIGHTS = {"lookup": 6, "ship": 6, "refund": 5, "refund_by_bank": 1}
NEW_TOOL_WEIGHTS = TOOL_WEIGHTS | {"refund_by_quorum": 1, "job": 3, "scan": 2}
ENTITLED_GROUP = "finance"
SIBLING_REFUNDS = 5
"""Enough requests to fill the root's history while its slow tool runs."""


def script(seed, task):
    rng = random.Random(f"{seed} {task}")
    name = task.rpartition(":")[2] if ":" in task else task.partition("-")[2]
    match name:
        case "large":
            # The request holds the run back until the store's fault has begun.
            large = [_call(tool, f"{task}:2:{tool}", large=True) for tool in ("lookup", "ship")]
            return [[_call("refund", f"{task}:1:yes")], large]
        case "bank":
            return [[_call("refund_by_bank", f"{task}:1:{then}") for then in ("no", "again")]]
        case "reset":
            return [
                [_call("ship", f"{task}:1:0"), _call("refund", f"{task}:1:yes")],
                [_call("Clerk", f"{task}:2:payer"), _random_call(rng, f"{task}:2:0", True)],
                [_random_call(rng, f"{task}:3:0", True)],
            ]
        case "payer":
            return [
                [_call("refund", f"{task}:{turn}:yes"), _random_call(rng, f"{task}:{turn}:0")]
                for turn in (1, 2)
            ]
        case "slow":
            in_child = _call("Clerk", f"{task}:1:waiter")
            here = _call("slow", f"{task}:1:0", sibling=sibling_in(task))
            return [[rng.choice([here, in_child]), _call("Clerk", sibling_in(task))]]
        case "waiter":
            return [[_call("slow", f"{task}:1:0", sibling=sibling_in(task.partition(":")[0]))]]
        case "sibling":
            return [[_call("refund", f"{task}:{n + 1}:yes")] for n in range(SIBLING_REFUNDS)]
        case "chat":
            # Its task keeps the first run open for a while. Later messages start new runs.
            return [[_call("Courier", f"{task}:1:errand")]]
        case "errand":
            calls = {"yes": "refund_by_quorum", "0": "job", "1": "scan"}
            return [[_call(tool, f"{task}:1:{name}") for name, tool in calls.items()]]
        case "":
            return _triage(rng, task)
        case "specialist":
            question = {"input": "Which one?", "is_task_complete": False}
            return [
                [_random_call(rng, f"{task}:1:0", True)],
                [ToolCall("return_to_delegator", question)],
                [_random_call(rng, f"{task}:3:0")],
            ]
        case _:
            return [[_random_call(rng, f"{task}:1:{n}") for n in range(rng.randint(1, 2))]]


def sibling_in(run_id):
    """The task that must go on beside the slow tool of this run."""
    return f"{run_id}:1:sibling"


def is_new(label):
    return label.startswith("n")


def is_streamed(seed, label):
    return _is_new_seeded_tree(run_of(label)) and _chance(seed, run_of(label), "stream") < 0.2


def begins_with_file(seed, task):
    return _is_new_seeded_tree(task) and _chance(seed, task, "file") < 0.1


def image_for(label):
    return b"\x89PNG\r\n\x1a\n" + random.Random(label).randbytes(100_000)


def digest(data):
    return hashlib.sha256(data).hexdigest()[:16]


def quorum_for(amount):
    return 3 if amount >= 100 else 2


def _is_new_seeded_tree(task):
    return is_new(task) and task[1:].isdigit()


def _chance(*seeds):
    return random.Random(repr(seeds)).random()


def _triage(rng, task):
    turns = [[_random_call(rng, f"{task}:1:{n}", True) for n in range(rng.randint(1, 2))]]
    if is_new(task) and rng.random() < 0.15:
        turns[0].append(_call("Courier", f"{task}:1:courier"))
    if rng.random() < 0.15:
        for text in (f"{task}:2:specialist", "That one."):
            turns.append([ToolCall("handoff_to_Specialist", {"input": text, "task_id": "t"})])
    if rng.random() < 0.25:
        turns.append([ToolCall("handoff_to_Closer")])
        turns.append([_random_call(rng, f"{task}:{len(turns) + 1}:0")])
    return turns


def _random_call(rng, label, may_delegate=False):
    if may_delegate and rng.random() < 0.25:
        return _call("Clerk", label)
    weights = NEW_TOOL_WEIGHTS if is_new(label) else TOOL_WEIGHTS
    [name] = rng.choices(list(weights), list(weights.values()))
    if name in ("lookup", "ship") and rng.random() < LARGE_SHARE:
        return _call(name, label, large=True)
    return _call(name, label)


def _call(name, label, **arguments):
    if name.startswith("refund"):
        arguments["amount"] = 100
    return ToolCall(
        name, {"input" if name in ("Clerk", "Courier") else "label": label, **arguments}
    )
