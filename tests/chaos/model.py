"""The model's side: it records each request, and answers from the script or with an error."""

import random
import time

from tests.chaos.ledger import run_of
from tests.chaos.scripts import begins_with_file, digest, is_new, is_streamed, script
from tests.model_server import CutShort, Drop, Raw, Reply, Status
from tests.model_server.server import ROUTES

ERRORS = [Status(429, headers={"retry-after": "1"}), Status(500), Drop(), CutShort()]
ERROR_RATE = 0.1
SECONDS_BETWEEN_EVENTS = 0.06
"""In a streamed run, so that its viewer sees replies grow and faults land in the middle of them."""


def responder(seed, ledger):
    rng = random.Random(seed)

    def respond(request):
        task = request.messages[0].text.split()[0]
        replies = [message for message in request.messages if message.role == "assistant"]
        turn = f"{task}:{len(replies) + 1}"
        ledger.write("turn", turn)
        if replies:
            ledger.write("read", f"{task}:{len(replies)}")
            _record_results(ledger, task, replies[-1].calls, request.messages)
        if is_new(task):
            _record_files(ledger, turn, request, [task] * begins_with_file(seed, task))
            if task == run_of(task):
                texts = [each.text for each in request.messages if each.role == "user"]
                ledger.write("heard", task, messages=list(filter(None, texts)))
        if rng.random() < ERROR_RATE:
            ledger.write("model error", task)
            answer = rng.choice(ERRORS)
        elif len(replies) < len(turns := script(seed, task)):
            answer = Reply(calls=turns[len(replies)])
        else:
            ledger.write("final answer", task)
            answer = Reply(f"Done: {task}")
        return slowly(request, turn, answer) if is_streamed(seed, task) else answer

    def slowly(request, turn, answer):
        if not isinstance(answer, Reply | CutShort):
            return answer
        reply = answer if isinstance(answer, Reply) else Reply()
        # Each attempt has its own words, so that a mixture of two is noticed.
        reply.text = reply.text or f"{rng.randbytes(4).hex()} is my reply in turn {turn}."
        ledger.write("text written", turn, text=reply.text)
        events = list(ROUTES[request.path].events(request, reply))
        return Raw(_paced(events if reply is answer else events[: len(events) // 2 + 1]))

    return respond


def _paced(events):
    for event in events:
        yield event
        time.sleep(SECONDS_BETWEEN_EVENTS)


def _record_results(ledger, task, calls, messages):
    results = {message.call_id: message.text for message in messages if message.role == "tool"}
    for call in calls:
        text = results[call.id]
        if label := call.arguments.get("label"):
            if "outcome of this call is unknown" in text:
                ledger.write("unknown outcome", label)
            elif call.name == "job":
                ledger.write("job result", label, data=text)
            ledger.write("read", label)
        if call.name == "Courier":
            ledger.write("background task", task, text=f"Done: {call.arguments['input']}")
        if " failed in " in text or ("did not run" in text and "was rejected" not in text):
            ledger.write("failed", task, cause=text)


def _record_files(ledger, turn, request, sources):
    """`sources` holds the labels of whatever has given the agent a file."""
    calls = (call for message in request.messages for call in message.calls)
    sources += [call.arguments["label"] for call in calls if call.name == "scan"]
    digests = [digest(data) for message in request.messages for _, data in message.files]
    if sources or digests:
        ledger.write("files seen", turn, sources=sources, digests=digests)
