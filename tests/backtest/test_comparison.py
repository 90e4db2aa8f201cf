import json

import pytest

from batonpass.backtest.comparison import Comparison
from batonpass.backtest.original.turns import RecordedAction
from batonpass.backtest.results import CallMade
from batonpass.types.steps import CallTool


def action(text, turn):
    """`refund 40`. A tool with a `!` needs approval, and one with a `?` is idempotent."""
    name, amount = text.split()
    tool, arguments = name.strip("!?"), {"n": int(amount)}
    made = CallMade(
        agent="A", run_id="r", turn=turn, tool=tool, arguments=arguments, needs_approval="!" in name
    )
    step = CallTool(name=tool, arguments=arguments, idempotent="?" in name)
    return RecordedAction(made, step, json.dumps(arguments))


def actions(texts):
    return [action(text, turn) for turn, text in enumerate(filter(None, texts.split(",")), 1)]


@pytest.mark.parametrize(
    ("original", "today", "summaries"),
    [
        ("get 1, pay! 40", "get 1, pay! 40", []),
        ("get? 1, get? 2", "get? 2, get? 1", []),
        ("search 1", "search 2, search 3", []),
        ("pay! 40", "pay! 400", ["would have called pay with n=400, not 40"]),
        ("pay! 40", "pay! 40, pay! 40", ["would also have called pay(n=40)"]),
        ("pay! 40", "", ["would not have called pay(n=40)"]),
        ("pay! 40", "pay 40", ["would have called pay(n=40) without an approval"]),
        ("get 1", "mail 1", ["would have called mail(n=1), not get(n=1)"]),
        ("get? 1, pay! 4", "pay! 4, get? 1", ["would have called pay(n=4) before get(n=1)"]),
        (
            "get 1, pay! 4",
            "get 2, pay! 5",
            ["would have called pay with n=5, not 4", "would have called get with n=2, not 1"],
        ),
    ],
)
def test_differences(original, today, summaries):
    comparison = Comparison(actions(original), reads=["search"])
    for each in actions(today):
        comparison.match(each)
    assert [each.summary for each in comparison.differences(lambda _: True)] == summaries


def test_a_call_that_was_made_twice_gets_its_results_in_order():
    recorded = actions("poll 1, poll 1")
    comparison = Comparison(recorded, reads=[])
    found = [comparison.match(each) for each in actions("poll 1, poll 1, poll 1")]
    assert found == [recorded[0], recorded[1], recorded[1]]


def test_calls_that_a_stopped_trial_never_came_to_are_not_missing():
    assert Comparison(actions("pay! 40"), reads=[]).differences(lambda _: False) == []


def test_a_check_that_was_skipped_on_the_way_to_an_unanswered_request_is_missing():
    comparison = Comparison(actions("verify 1, pay! 40, mail 1"), reads=[])
    comparison.match(action("pay! 40", 1))
    [difference] = comparison.differences(lambda _: False)
    assert difference.summary == "would not have called verify(n=1)"


@pytest.mark.parametrize(("defaults", "fits"), [({"fee": 1, "new": 0}, True), ({"fee": 9}, False)])
def test_a_new_default_is_no_difference_but_a_changed_one_is(defaults, fits):
    original, today = action("pay! 40", 1), action("pay! 40", 1)
    original.step.arguments["fee"] = 1
    today.step.arguments |= defaults
    assert bool(Comparison([original], reads=[]).match(today)) == fits
