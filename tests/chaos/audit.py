"""What must be true of the ledger. Each rule reads all its entries, and names what is broken."""

from collections import Counter, defaultdict

from tests.chaos.audit_chat import (
    each_file_arrives_whole,
    each_message_is_read_once,
    no_text_is_shown_twice,
)
from tests.chaos.ledger import run_of
from tests.chaos.scripts import ENTITLED_GROUP, quorum_for

TOOLS = ("lookup", "scan", "ship", "refund", "job")
AT_MOST_ONCE = ("ship", "refund", "job")


def audit(entries):
    """Every broken promise."""
    rules = [no_work_is_repeated, each_refund_has_its_own_yes, no_result_is_lost]
    rules += [each_quorum_is_met, no_vote_is_lost, each_job_gets_its_delivery]
    rules += [no_text_is_shown_twice, each_file_arrives_whole, each_message_is_read_once]
    rules += [slow_tools_hold_up_no_sibling, every_run_ends_well]
    return [broken for rule in rules for broken in rule(entries)]


def no_work_is_repeated(entries):
    """A turn or call has finished once a later step shows that its result was recorded.

    A reset is a fork. It lets the work after its reset point be done once more, under a new key.
    """
    finished, keys, resets, redone = set(), defaultdict(list), [], set()
    for index, (what, label, detail, _) in enumerate(entries):
        if what == "read":
            finished.add(label)
        elif what == "reset":
            resets.append(_undone_by_reset(entries[:index], label, detail["point_time"]))
        elif what in ("turn", *TOOLS):
            key, problem = detail.get("key"), None
            if what in AT_MOST_ONCE and keys[label]:
                problem = "started twice"
            elif label in finished:
                problem = "ran again after it had finished"
            elif keys[label] and key != keys[label][-1]:
                problem = "was retried under another key"
            is_fork = label not in redone and any(is_undone(label) for is_undone in resets)
            if problem and is_fork and key not in keys[label]:
                redone.add(label)
                finished.discard(label)
            elif problem:
                yield f"{what} {label} {problem}"
            if key:
                keys[label].append(key)
            # A call shows that its turn had finished, and so do a child's steps. That does not
            # hold for a turn that is being redone, since a child from before may still be at work.
            parts = label.split(":")
            finished |= {":".join(parts[:end]) for end in range(2, len(parts), 2)} - redone


def _undone_by_reset(before, task, point_time):
    """A test of whether a label's work comes after the point to which `task` was reset.

    When an agent begins a turn, all the earlier work of its tree is in its history. So what began
    before its last turn before the reset point is kept.
    """
    if task != run_of(task) and any(e[:2] == ("ended", run_of(task)) for e in before):
        return lambda label: False  # Nobody waits for this child, so it must do nothing.
    begun, kept = set(), set()
    for what, label, _, time in before:
        if what in ("turn", *TOOLS) and label.startswith(f"{task}:") and label not in begun:
            if what == "turn" and label.rpartition(":")[0] == task and time < point_time:
                kept = set(begun)
            begun.add(label)
    return lambda label: label.startswith(f"{task}:") and label not in kept


def each_refund_has_its_own_yes(entries):
    """No reset or other fault excuses anything here."""
    approved, used, taken_back = defaultdict(dict), set(), set()
    for what, label, detail, _ in entries:
        if what == "approved":
            approved[label][detail["request"]] = detail["amount"]
        elif what == "rejected":
            taken_back |= approved[label].keys()
        elif what == "refund":
            request, amount = detail["request"], detail["amount"]
            if request not in approved[label]:
                yield f"refund {label} ran without an approval"
            elif request in taken_back:
                yield f"refund {label} ran after a no"
            elif request in used:
                yield f"refund {label} ran on an approval that had been used"
            elif amount != approved[label][request]:
                yield f"refund {label} of {amount} ran, but {approved[label][request]} was approved"
            used.add(request)


def each_quorum_is_met(entries):
    """Enough different, entitled people said yes to this very request, or made it by an edit."""
    votes = defaultdict(list)
    for what, label, detail, _ in entries:
        if what == "approved" and ENTITLED_GROUP in detail.get("groups", ()):
            votes[label].append(detail)
        elif what == "quorum met" or (what == "refund" and "needs" in detail):
            people = {
                vote["person"]
                for vote in votes[label]
                if vote["amount"] == detail["amount"]
                and (vote["edit"] or vote["request"] == detail["request"])
            }
            if len(people) < (needed := quorum_for(detail["amount"])):
                yield f"refund {label} was allowed by {len(people)} of {needed} entitled people"


def no_vote_is_lost(entries):
    """Only a reset undoes votes. It lists the requests of its reset point until it asks again."""
    counted = defaultdict(lambda: defaultdict(set))
    for what, label, detail, _ in entries:
        votes = counted[run_of(label)]
        if what == "reset":
            votes.clear()
        elif what == "vote counted":
            votes[detail["request"]].add(detail["person"])
        elif what == "votes listed" and (lost := votes[detail["request"]] - set(detail["yes"])):
            yield f"the request for {label} has lost the vote of {', '.join(sorted(lost))}"


def each_job_gets_its_delivery(entries):
    """A reset may start a job once more, and then only the later job's result will do."""
    keys, delivered = {}, {}
    for what, label, detail, _ in entries:
        if what == "job":
            keys[label] = detail["key"]
        elif what == "delivered":
            delivered[label, detail["key"]] = detail["data"]
        elif what == "job result" and detail["data"] != delivered.get((label, keys.get(label))):
            yield f"job {label} ended with {detail['data']!r}, which is not its delivery"


def no_result_is_lost(entries):
    """A tool that has returned is not run again or called unknown, whatever the store does.

    Its result can be lost only with its worker or that worker's way to Temporal, or if its run is
    stopped or reset.
    """
    at_risk, safe_on, returned, stopped = defaultdict(set), {}, set(), set()
    troubled = Counter()  # Faults overlap, and a worker is well only when its last has ended.
    for what, label, detail, _ in entries:
        if what == "fault began":
            troubled += Counter(detail["workers"])
            for worker in detail["workers"]:
                for call in at_risk.pop(worker, ()):
                    safe_on.pop(call, None)
        elif what == "fault ended":
            troubled -= Counter(detail["workers"])
        elif what in ("stopped", "reset"):
            stopped.add(run_of(label))
        elif what == "returned":
            returned.add(label)
        elif what in ("unknown outcome", *TOOLS):
            if safe_on.pop(label, None) and label in returned and run_of(label) not in stopped:
                then = "its outcome was unknown" if what == "unknown outcome" else "it ran again"
                yield f"the result of {label} was lost although its worker was well: {then}"
            returned.discard(label)
            if what in TOOLS and detail["worker"] not in troubled:
                safe_on[label] = detail["worker"]
                at_risk[detail["worker"]].add(label)


def slow_tools_hold_up_no_sibling(entries):
    answered = set()
    for what, label, detail, _ in entries:
        if what == "final answer":
            answered.add(label)
        elif what == "slow tool ended" and detail["sibling"] not in answered:
            yield f"{detail['sibling']} could not finish while the slow tool {label} ran"


def every_run_ends_well(entries):
    unended = {}
    for what, label, detail, _ in entries:
        if what in ("started", "reset"):
            unended[run_of(label)] = True
        elif what == "failed":
            yield f"{label} met a failure: {detail['cause']}"
        elif what == "ended":
            unended.pop(label, None)
            if detail["output"] != f"Done: {label}":
                yield f"{label} ended with {detail['output']!r}"
    yield from (f"{run} did not end" for run in unended)
