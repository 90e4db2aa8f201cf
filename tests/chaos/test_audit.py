"""Each rule of the audit can fail, and excuses no more than it says."""

import pytest

from tests.chaos.audit import audit
from tests.chaos.ledger import Entry
from tests.chaos.scripts import digest, image_for

CALL = "r:1:0"


def entry(what, label=CALL, **detail):
    return what, label, detail


def start(tool, label=CALL, key="a", worker="first", **detail):
    return entry(tool, label, key=key, worker=worker, **detail)


def refund(request="q1", amount=100, key="a"):
    return start("refund", key=key, request=request, amount=amount)


def approved(request="q1", amount=100):
    return entry("approved", request=request, amount=amount)


def vote(person, group="finance", request="q1", amount=40, edit=None):
    return entry(
        "approved", request=request, amount=amount, edit=edit, person=person, groups=[group]
    )


def shown(text, **reply):
    return entry("reply shown" if reply else "text shown", "r", turn="r turn 1", text=text, **reply)


def files_seen(*data):
    return entry("files seen", sources=[CALL], digests=[digest(each) for each in data])


def heard(*messages):
    return entry("heard", "r", messages=messages)


def turn(label):
    return entry("turn", label)


def reset(task="r", after=-1):
    """To a point just after the entry with this index."""
    return entry("reset", task, point_time=after + 0.5)


def fault(*workers):
    return [entry(what, "", workers=workers) for what in ("fault began", "fault ended")]


def audited(entries):
    return audit([Entry(*each, time=index) for index, each in enumerate(entries)])


READ, RETURNED, UNKNOWN = entry("read"), entry("returned"), entry("unknown outcome")
ENDED = entry("ended", "r", output="Done: r")
SLOW_ENDED = entry("slow tool ended", sibling="r:1:1")
FIRST_TURN = [turn("r:1"), start("ship"), READ, turn("r:2")]
IN_CHILD = "r:1:c:1:0"
BY_QUORUM = start("refund", request="q1", amount=40, needs=2)
COUNTED = entry("vote counted", request="q1", person="a")
JOB, DELIVERED = start("job"), entry("delivered", key="a", data="passed")
WRITTEN = [entry("text written", "r:1", text=text) for text in ("Hello.", "Hi.")]
SAID, IMAGE = entry("said", "r", text="Hi"), image_for(CALL)

BROKEN = {
    "1 of 2 entitled people": [
        [vote("a"), BY_QUORUM],
        [vote("a"), vote("a"), BY_QUORUM],
        [vote("a"), vote("b", "sales"), approved(amount=40), BY_QUORUM],
        [vote("a", request="q0"), vote("b"), BY_QUORUM],
        [vote("a", amount=100), vote("b"), BY_QUORUM],
        [vote("a"), entry("quorum met", request="q1", amount=40), vote("b"), BY_QUORUM],
    ],
    "lost the vote of a": [[COUNTED, entry("votes listed", request="q1", yes=["b"])]],
    "not its delivery": [
        [JOB, entry("job result", data="passed")],
        [JOB, DELIVERED, entry("job result", data="failed")],
    ],
    "job r:1:0 started twice": [[JOB, JOB]],
    "never wrote": [[*WRITTEN, shown("HelHel")], [*WRITTEN, shown("HelHi.")]],
    "in place of": [[*WRITTEN, shown("Hel", reply="Hello.")]],
    "again after its end": [[*WRITTEN, shown("Hi.", reply="Hi."), shown("H")]],
    "exactly the files": [[files_seen()], [files_seen(IMAGE[:-1])], [files_seen(IMAGE, IMAGE)]],
    "0 times": [[SAID], [SAID, heard("Hi"), heard()], [entry("background task", "r", text="Done")]],
    "2 times": [[SAID, heard("Hi", "Hi")]],
    "started twice": [[start("ship")] * 2, [start("ship"), start("ship", key="b")]],
    "another key": [[start("lookup"), start("lookup", key="b")]],
    "ran again after it had finished": [
        [READ, start("lookup")],
        [start("lookup"), turn("r:1")],
        [turn("r:1:0:1"), turn("r:1")],
    ],
    "without an approval": [[refund()], [approved("q1"), refund("q2")]],
    "40 was approved": [[approved(amount=40), refund()]],
    "after a no": [
        [approved(), entry("rejected"), refund()],
        [approved(), entry("rejected"), approved(), refund()],
    ],
    "had been used": [[approved(), refund(), reset(), refund(key="b"), ENDED]],
    "its outcome was unknown": [
        [start("ship"), RETURNED, UNKNOWN],
        [start("ship"), *fault("second"), RETURNED, UNKNOWN],
        [*fault("first"), start("ship"), RETURNED, UNKNOWN],
    ],
    "it ran again": [[start("lookup"), RETURNED, start("lookup")]],
    "could not finish": [[SLOW_ENDED, entry("final answer", "r:1:1")]],
    "met a failure": [[entry("failed", "r", cause="Clerk failed in turn 1")]],
    "ended with 'Oops'": [[entry("ended", "r", output="Oops")]],
    "did not end": [[entry("started", "r")], [entry("started", "r"), ENDED, reset()]],
}


@pytest.mark.parametrize(
    ("entries", "broken"), [(each, text) for text, cases in BROKEN.items() for each in cases]
)
def test_each_kind_of_broken_promise_is_found(entries, broken):
    [found] = audited(entries)
    assert broken in found


@pytest.mark.parametrize(
    "entries",
    [
        [
            start("ship"),
            reset("other"),
            start("ship", key="b"),
            entry("ended", "other", output="Done: other"),
        ],
        [start("ship"), reset("r:1:c"), start("ship", key="b")],
        [start("ship"), reset(), start("ship")],
        [start("ship"), reset(), start("ship", key="b"), start("ship", key="c")],
        [*FIRST_TURN, reset(after=3), start("ship", key="b")],
        [start("ship", IN_CHILD), ENDED, reset("r:1:c"), start("ship", IN_CHILD, key="b")],
    ],
    ids=["another run", "outside the child", "same key", "twice", "before its point", "ended"],
)
def test_a_reset_excuses_one_repeat_of_the_work_after_its_point_and_no_other(entries):
    [found] = audited([*entries, ENDED])
    assert "started twice" in found


@pytest.mark.parametrize(
    "entries",
    [
        [start("lookup"), start("lookup"), READ],
        [*FIRST_TURN, reset(after=1), turn("r:1"), turn("r:1"), start("ship", key="b"), ENDED],
        [start("ship", IN_CHILD), reset("r:1:c"), start("ship", IN_CHILD, key="b"), ENDED],
        [approved(), refund(), reset(), approved("q2"), refund("q2", key="b"), ENDED],
        [start("ship"), RETURNED, *fault("first"), UNKNOWN],
        [fault("first")[0], *fault("first"), start("ship"), RETURNED, UNKNOWN],
        [start("ship"), entry("stopped", "r"), RETURNED, UNKNOWN],
        [entry("final answer", "r:1:1"), SLOW_ENDED],
        [vote("a", request="q0", edit={"amount": 40}), vote("b"), BY_QUORUM],
        [COUNTED, entry("votes listed", request="q2", yes=[])],
        [
            COUNTED,
            reset(),
            entry("votes listed", request="q1", yes=[]),
            entry("ended", "r", output="Done: r"),
        ],
        [JOB, DELIVERED, entry("job result", data="passed")],
        [*WRITTEN, shown("Hel"), shown("Hi"), shown("Hi.", reply="Hi.")],
        [files_seen(IMAGE), SAID, SAID, heard("Hi\n\nAnyone there?")],
    ],
)
def test_what_the_promises_allow_is_not_reported(entries):
    assert audited(entries) == []
