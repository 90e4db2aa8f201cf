"""The model's side: it records each request, and answers from the script or with an error."""

import random

from tests.chaos.scripts import script
from tests.model_server import CutShort, Drop, Reply, Status

ERRORS = [Status(429, headers={"retry-after": "1"}), Status(500), Drop(), CutShort()]
ERROR_RATE = 0.1


def responder(seed, ledger):
    rng = random.Random(seed)

    def respond(request):
        task = request.messages[0].text
        replies = [message for message in request.messages if message.role == "assistant"]
        ledger.write("turn", f"{task}:{len(replies) + 1}")
        if replies:
            ledger.write("read", f"{task}:{len(replies)}")
            _record_results(ledger, task, replies[-1].calls, request.messages)
        if rng.random() < ERROR_RATE:
            ledger.write("model error", task)
            return rng.choice(ERRORS)
        turns = script(seed, task)
        if len(replies) < len(turns):
            return Reply(calls=turns[len(replies)])
        ledger.write("final answer", task)
        return f"Done: {task}"

    return respond


def _record_results(ledger, task, calls, messages):
    results = {message.call_id: message.text for message in messages if message.role == "tool"}
    for call in calls:
        text = results[call.id]
        if label := call.arguments.get("label"):
            if "outcome of this call is unknown" in text:
                ledger.write("unknown outcome", label)
            ledger.write("read", label)
        if " failed in " in text or ("did not run" in text and "was rejected" not in text):
            ledger.write("failed", task, cause=text)
