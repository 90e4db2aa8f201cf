"""The audit's rules for streamed text, files and messages."""

from collections import Counter, defaultdict

from tests.chaos.ledger import run_of
from tests.chaos.scripts import digest, image_for


def no_text_is_shown_twice(entries):
    """What a viewer has of a turn is always the start of one reply, and in the end all of it."""
    written, complete = defaultdict(set), set()
    for what, label, detail, _ in entries:
        if what == "text written":
            written[run_of(label)].add(detail["text"])
        elif what in ("text shown", "reply shown"):
            turn, text = detail["turn"], detail["text"]
            if turn in complete:
                yield f"{turn} was shown again after its end"
            elif not any(each.startswith(text) for each in written[label]):
                yield f"{turn} showed {text!r}, which the model never wrote"
            elif what == "reply shown" and text != detail["reply"]:
                yield f"{turn} showed {text!r} in place of {detail['reply']!r}"
            if what == "reply shown":
                complete.add(turn)


def each_file_arrives_whole(entries):
    for what, label, detail, _ in entries:
        if what == "files seen":
            sent = sorted(digest(image_for(source)) for source in detail["sources"])
            if sorted(detail["digests"]) != sent:
                yield f"turn {label} did not see exactly the files of {detail['sources']}"


def each_message_is_read_once(entries):
    """This covers what people say, and the news that a background task has finished."""
    owed, heard = defaultdict(set), {}
    for what, label, detail, _ in entries:
        if what in ("said", "background task"):
            owed[run_of(label)].add(detail["text"])
        elif what == "heard":
            heard[label] = detail["messages"]
    for run, texts in owed.items():
        # Messages that wait together reach the model as one.
        lines = Counter("\n".join(heard.get(run, ())).splitlines())
        for text in sorted(texts):
            if lines[text] != 1:
                yield f"the last turn of {run} had the message {text!r} {lines[text]} times"
