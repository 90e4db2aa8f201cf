"""The limiter against simulated providers, on a simulated clock."""

import heapq
import random
from bisect import bisect_left
from collections import deque
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from batonpass import ConfigError, RateLimit
from batonpass.activities.limits.accounts import FORGET_AFTER, Accounts
from batonpass.activities.limits.limiter import Limiter
from batonpass.activities.limits.slowdown import FORGOTTEN_AFTER, MAX_PAUSE
from batonpass.models import OpenAIChat
from batonpass.testing import ScriptedModel


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


def window(most, seconds):
    """A provider that takes so many requests in any such time. It returns the wait, or None."""
    taken = deque()

    def ask(now):
        while taken and taken[0] <= now - seconds:
            taken.popleft()
        if len(taken) >= most:
            return taken[0] + seconds - now
        return taken.append(now)

    return ask


def bucket(size, per_second):
    empty_at = 0

    def ask(now):
        nonlocal empty_at
        after = max(empty_at, now - size / per_second) + 1 / per_second
        if after > now:
            return after - now
        empty_at = after
        return None

    return ask


def simulate(limit, provider=lambda now: None, *, runs=500, turns=3, says_wait=True, tokens=0):
    """When each accepted call started, and how many were refused. A call takes a second."""
    clock, dice, order = Clock(), random.Random(0), count()
    limiter, accepted, refused = Limiter(limit, clock), [], 0

    def run():
        nonlocal refused
        left, until_due = turns, None
        while left:
            if limiter.obstacle("", has_waited=until_due == 0):
                until_due = until_due or limiter.join("")
                delay = min(until_due, dice.uniform(15, 30))
                until_due -= delay
                yield delay + dice.uniform(0, 0.2)
                continue
            call, until_due = limiter.start(tokens / 2), None
            if (wait := provider(clock.now)) is None:
                accepted.append(clock.now)
                yield 1
                limiter.used(call, tokens)
                limiter.end(call)
                left -= 1
            else:
                refused += 1
                yield 0.1
                limiter.refused(call, wait if says_wait else None)
                limiter.end(call)
                yield max(1, wait if says_wait else 0)

    events = [(clock.now + number / 100, next(order), run()) for number in range(runs)]
    while events:
        clock.now, _, steps = heapq.heappop(events)
        if (delay := next(steps, None)) is not None:
            heapq.heappush(events, (clock.now + delay, next(order), steps))
    return accepted, refused


def most_in_a_minute(starts):
    return max(bisect_left(starts, at + 60 - 1e-6) - index for index, at in enumerate(starts))


@given(st.integers(1, 1000), st.integers(1, 80))
def test_no_minute_holds_more_than_the_stated_requests(per_minute, runs):
    starts, _ = simulate(RateLimit(requests_per_minute=per_minute), runs=runs)
    assert len(starts) == 3 * runs and most_in_a_minute(starts) <= per_minute


def test_a_backlog_uses_nearly_all_of_a_stated_rate():
    starts, refused = simulate(RateLimit(requests_per_minute=600), window(600, 60))
    assert refused == 0 and starts[-1] - starts[0] < 1.1 * 150


def test_tokens_are_counted_as_reported_and_not_as_estimated():
    starts, _ = simulate(RateLimit(tokens_per_minute=100_000), runs=100, tokens=1000)
    assert 90 <= most_in_a_minute(starts) <= 103


@pytest.mark.parametrize("says_wait", [True, False])
@pytest.mark.parametrize(
    ("kind", "sizes"),
    [(window, (600, 60)), (window, (10, 1)), (bucket, (600, 10)), (bucket, (10, 10))],
)
def test_an_unstated_limit_is_found_with_few_refusals(kind, sizes, says_wait):
    starts, refused = simulate(RateLimit(), kind(*sizes), says_wait=says_wait)
    assert refused < 0.05 * len(starts) and starts[-1] - starts[0] < 2 * 150


def refuse(limiter, calls=1, retry_after=None):
    for call in [limiter.start() for _ in range(calls)]:
        limiter.refused(call, retry_after)
        limiter.end(call)


def can_start(limiter, line="", most=1000):
    """How many calls may start at once."""
    started = 0
    while started < most and not limiter.obstacle(line, has_waited=False):
        limiter.end(limiter.start())
        started += 1
    return started


@pytest.mark.parametrize(("asked", "pause"), [(None, 1), (20, 20), (3600, MAX_PAUSE)])
def test_a_lone_refusal_pauses_calls_and_sets_no_rate(asked, pause):
    limiter = Limiter(RateLimit(), clock := Clock())
    refuse(limiter, retry_after=asked)
    clock.now += pause - 0.01
    assert can_start(limiter) == 0
    clock.now += 0.02
    assert can_start(limiter) == 1000


def test_a_rate_that_refusals_have_set_rises_and_is_forgotten():
    limiter, counts = Limiter(RateLimit(), clock := Clock()), []
    refuse(limiter, calls=20, retry_after=0)
    for _ in range(3):
        counts.append(can_start(limiter))
        clock.now += FORGOTTEN_AFTER / 2
    assert counts[0] == 1 < counts[1] < counts[2] == 1000


def test_a_long_line_does_not_hold_up_another():
    limiter = Limiter(RateLimit(requests_per_minute=60), Clock())
    can_start(limiter)
    assert [limiter.join("batch") for _ in range(2000)][-1] > 2000
    assert limiter.join("chat") < 2


def test_a_line_whose_calls_never_come_back_is_forgotten():
    limiter = Limiter(RateLimit(requests_per_minute=600), clock := Clock())
    burst = can_start(limiter)
    for _ in range(2000):
        limiter.join("")
    clock.now += 2
    assert 0 < can_start(limiter) < burst
    clock.now += 10
    assert can_start(limiter) == burst and limiter.join("") == 1


def test_models_share_an_account_only_if_their_name_url_and_credentials_are_the_same():
    def model(name="a", **options):
        return OpenAIChat(name, **{"api_key": "1", "base_url": "http://127.0.0.1/v1"} | options)

    accounts = Accounts({})
    others = [model("b"), model(api_key="2"), model(base_url="http://127.0.0.1/v1?key=2")]
    others += [model(headers={"api-key": "2"}), ScriptedModel({}), ScriptedModel({})]
    assert accounts.of(model()) is accounts.of(model())
    assert len({id(accounts.of(each)) for each in [model(), *others, *others]}) == 7


def test_an_account_is_forgotten_once_it_is_idle():
    accounts = Accounts({}, clock := Clock())
    idle, busy = accounts.of(ScriptedModel({})), accounts.of(ScriptedModel({}))
    busy.limiter.start()
    clock.now += FORGET_AFTER + 1
    accounts.of(ScriptedModel({}))
    assert accounts.of(busy.model) is busy and accounts.of(idle.model) is not idle


@pytest.mark.parametrize(
    "options",
    [
        *({"requests_per_minute": bad} for bad in (0, -1, "600", True, float("nan"))),
        {"tokens_per_minute": float("inf")},
        *({"concurrency": bad} for bad in (0, 1.5)),
        {"all_workers": True},
        {"tokens_per_minute": 1, "requests_per_minute": 1, "all_workers": True},
        {"concurrency": 1, "requests_per_minute": 1, "all_workers": True},
    ],
)
def test_a_limit_that_cannot_hold_is_refused(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        RateLimit(**options)
