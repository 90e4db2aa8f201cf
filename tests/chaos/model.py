"""The model's side: a seeded script for each task, and the faults in between."""

import random

from tests.model_server import CutShort, Drop, Reply, Status, ToolCall

FAULTS = [Status(429, headers={"retry-after": "1"}), Status(500), Drop(), CutShort()]
FAULT_RATE = 0.1


def script(seed, task):
    """The calls of each turn. A child's task is named after the call that starts it."""
    rng, depth = random.Random(f"{seed} {task}"), task.count(":") // 2
    kind = "Triage" if depth == 0 else "Specialist" if task.endswith(":s") else "Clerk"
    turns = []

    def add(*calls):
        turn = len(turns) + 1
        names = ["lookup", "ship", "refund"] + ["Clerk"] * (kind != "Clerk")
        made = [_call(rng.choice(names), f"{task}:{turn}:{n}") for n in range(rng.randint(0, 2))]
        turns.append([*made, *calls] or [_call("lookup", f"{task}:{turn}:0")])

    add()
    if kind == "Specialist":
        add(ToolCall("return_to_delegator", {"input": "Which one?", "is_task_complete": False}))
        add()
    if kind == "Triage":
        if rng.random() < 0.6:
            add(ToolCall("handoff_to_Specialist", {"input": f"{task}:2:s", "task_id": "t"}))
            add(ToolCall("handoff_to_Specialist", {"input": "That one.", "task_id": "t"}))
        if rng.random() < 0.5:
            add(ToolCall("handoff_to_Closer"))
        add()
    return turns


def _call(name, label):
    arguments = {"input": label} if name == "Clerk" else {"label": label}
    return ToolCall(name, arguments | ({"amount": 100} if name == "refund" else {}))


def responder(seed, ledger):
    rng = random.Random(seed)

    def respond(request):
        task = request.messages[0].text
        spoken = [message for message in request.messages if message.role == "assistant"]
        ledger.write("turn", f"{task}:{len(spoken) + 1}")
        if spoken:
            ledger.write("read", f"{task}:{len(spoken)}")
            for call in spoken[-1].calls:
                if label := call.arguments.get("label"):
                    ledger.write("read", label)
        for message in request.messages:
            if message.role == "tool" and " failed in " in message.text:
                ledger.write("child failed", task, message.text)
        if rng.random() < FAULT_RATE:
            ledger.write("fault", task)
            return rng.choice(FAULTS)
        turns = script(seed, task)
        return Reply(calls=turns[len(spoken)]) if len(spoken) < len(turns) else f"Done: {task}"

    return respond
