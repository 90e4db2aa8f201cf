from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from batonpass.types.errors import Refused
from batonpass.types.requests import Answer, ApprovalsState, OpenRequest, Request, Withdrawal
from batonpass.workflows.approvals.answers import settle
from batonpass.workflows.approvals.rules import ApprovalRules

START = datetime(2030, 1, 1, tzinfo=UTC)
POSITIONS = [[], [1], [1, 1], [2], [11], [1]]
TOOLS = ["refund", "refund", "refund", "other", "other", None]


def open_request(number, kind="approval", expires_in=None, **fields):
    request = Request(
        id=f"r{number}",
        kind=kind,
        prompt="?",
        agent="A",
        path=["A"],
        root_id="root",
        run_id="root",
        position=POSITIONS[number],
        tool="tool",
        arguments={"n": number},
        opened_at=START,
        expires_at=START + timedelta(seconds=expires_in) if expires_in else None,
        **fields,
    )
    return OpenRequest(request=request, always_key=TOOLS[number], notify=True)


numbers = st.integers(0, 5)
moves = st.lists(
    st.one_of(
        st.tuples(st.just("open"), numbers),
        st.tuples(st.just("open"), numbers),
        st.tuples(st.just("answer"), numbers, st.booleans(), st.booleans()),
        st.tuples(st.just("drop"), numbers),
        st.tuples(st.sampled_from(["tick", "restart"])),
    ),
    min_size=15,
    max_size=60,
)


def play(moves, restarts=True):
    """The rules, all that agents were told, and the answers that counted."""
    rules, now, told, counted = ApprovalRules(ApprovalsState()), START, [], []
    for move in moves:
        match move:
            case "open", number:
                rules.open(open_request(number, expires_in=2 * (number % 2)), now)
            case "answer", number, ok, always:
                answer = Answer(id=f"r{number}", ok=ok, always=always)
                with suppress(Refused):
                    settle(rules, answer, now)
                    counted.append(answer)
            case "drop", number:
                rules.withdraw(Withdrawal(position=POSITIONS[number], reason="stopped"), now)
            case ("tick",):
                now += timedelta(seconds=1)
                rules.expire(now)
            case ("restart",) if restarts:
                rules = ApprovalRules(ApprovalsState.model_validate_json(rules.state.encode()))
        told += rules.take_undelivered().get("root", [])
    return rules, told, counted


@given(moves)
def test_every_yes_comes_from_an_answer_to_that_request_or_an_always_for_its_tool(moves):
    _, told, counted = play(moves)
    for decision in (each for each in told if each.ok):
        number = decision.arguments["n"]
        assert any(
            answer.id == decision.request.id
            or (answer.always and TOOLS[int(answer.id[1:])] == TOOLS[number])
            for answer in counted
            if answer.ok
        )


@given(moves)
def test_a_request_is_decided_once_however_often_it_is_asked_or_answered(moves):
    rules, told, counted = play(moves)
    first = {}
    assert all(first.setdefault(each.request.id, each) == each for each in told)
    assert len({answer.id for answer in counted}) == len(counted)
    assert not first.keys() & {request.id for request in rules.pending()}


@given(moves)
def test_no_request_waits_whose_tool_has_an_always(moves):
    rules, _, counted = play(moves)
    always = {TOOLS[int(answer.id[1:])] for answer in counted if answer.always}
    assert None not in always
    assert not always & {TOOLS[request.arguments["n"]] for request in rules.pending()}


@given(moves)
def test_the_hooks_of_each_request_that_has_left_are_owed_its_decision(moves):
    rules, _, _ = play(moves)
    unsettled = [owed.request for owed in rules.state.notifications if not owed.decision]
    assert unsettled == rules.pending()


@given(moves)
def test_a_restart_changes_nothing(moves):
    (rules, *rest), (unbroken, *expected) = play(moves), play(moves, restarts=False)
    assert (rules.state, rest) == (unbroken.state, expected)


def test_a_withdrawal_takes_one_subtree_and_a_retry_may_ask_again():
    rules = ApprovalRules(ApprovalsState())
    for number in range(5):
        rules.open(open_request(number), START)
    rules.withdraw(Withdrawal(position=[1], reason="it failed"), START)
    assert [request.position for request in rules.pending()] == [[], [2], [11]]
    with pytest.raises(Refused, match="r1 was withdrawn by the run itself: it failed"):
        settle(rules, Answer(id="r1", ok=True), START)
    rules.open(open_request(1), START)
    assert settle(rules, Answer(id="r1", ok=True), START).ok


def test_an_answer_at_the_moment_of_expiry_is_late():
    rules = ApprovalRules(ApprovalsState())
    rules.open(open_request(0, expires_in=5), START)
    with pytest.raises(Refused, match="has expired"):
        settle(rules, Answer(id="r0", ok=True), START + timedelta(seconds=5))
    assert [(each.ok, each.how) for each in rules.undelivered] == [(False, "expired")]


@pytest.mark.parametrize(
    ("asked", "said", "cause"),
    [
        ({}, {"data": "no"}, "takes no data"),
        ({}, {"data": False}, "takes no data"),
        ({"kind": "question"}, {}, "needs an answer"),
        ({"kind": "question", "choices": ["a"]}, {"data": "b"}, "one of: 'a'"),
        ({"kind": "unknown_outcome", "choices": ["happened"]}, {}, "one of"),
        ({"kind": "input"}, {"data": 1, "arguments": {}}, "only an approval"),
    ],
)
def test_the_wrong_kind_of_answer_leaves_the_request_open(asked, said, cause):
    rules = ApprovalRules(ApprovalsState())
    rules.open(open_request(0, **asked), START)
    with pytest.raises(Refused, match=cause):
        settle(rules, Answer(id="r0", ok=True, **said), START)
    assert len(rules.pending()) == 1


def test_a_request_that_is_dropped_and_asked_again_goes_to_its_answerers_again():
    rules = ApprovalRules(ApprovalsState())
    first, again = (open_request(0).model_copy(update={"answerers": ["A"]}) for _ in range(2))
    rules.open(first, START)
    rules.withdraw(Withdrawal(reason="stopped"), START)
    rules.open(again, START)
    assert [rules.is_open(each) for each in rules.for_answerers] == [False, True]
    assert list(ApprovalRules(rules.state).for_answerers) == [again]


def test_a_memo_tells_each_thing_once_and_lists_all_that_is_open():
    rules = ApprovalRules(ApprovalsState())
    rules.open(open_request(0), START)
    rules.news.take_memo(rules.pending())
    for number in (1, 2):
        rules.open(open_request(number), START)
    decision = settle(rules, Answer(id="r1", ok=True), START)
    news = rules.news.take_memo(rules.pending())
    assert (news.requests, news.decisions) == ([open_request(2).request], [decision])
    assert news.pending == rules.pending() and not rules.news.has_any()
