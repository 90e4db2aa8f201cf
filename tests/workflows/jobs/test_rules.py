from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from batonpass import Refused
from batonpass.types.jobs import Delivery, JobWaiter
from batonpass.workflows.jobs.rules import KEPT_JOBS, MAX_EARLY, JobRules

NOW = datetime(2030, 1, 1, tzinfo=UTC)


@given(st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from(["x", "y", 1, 2]))))
def test_in_any_order_each_waiter_hears_the_first_result_and_no_other(steps):
    rules, first = JobRules({}), {}
    for name, step in steps:
        if isinstance(step, str):
            rules.await_job(JobWaiter(run_id=step, name=name))
        elif first.setdefault(name, step) == step:
            rules.deliver(Delivery(name=name, data=step))
        else:
            with pytest.raises(Refused, match="another result"):
                rules.deliver(Delivery(name=name, data=step))
    heard = {(run_id, job.name, job.data) for run_id, job in rules.unsent}
    assert heard == {(s, n, first[n]) for n, s in steps if isinstance(s, str) and n in first}


def test_true_is_another_result_than_one_but_the_order_of_keys_is_not():
    rules = JobRules({})
    rules.deliver(Delivery(name="a", data={"x": 1, "y": 2}))
    rules.deliver(Delivery(name="a", data={"y": 2, "x": 1}))
    with pytest.raises(Refused, match="another result"):
        rules.deliver(Delivery(name="a", data={"x": True, "y": 2}))


def test_an_expired_job_takes_a_result_only_once_a_call_waits_for_it_again():
    rules = JobRules({})
    rules.await_job(JobWaiter(run_id="r", name="a", until=NOW))
    rules.expire(NOW - timedelta(seconds=1))
    assert not rules.unsent and rules.next_expiry() == NOW
    rules.expire(NOW)
    with pytest.raises(Refused, match="expired"):
        rules.deliver(Delivery(name="a", data=1))
    rules.await_job(JobWaiter(run_id="r", name="a"))
    rules.deliver(Delivery(name="a", data=1))
    assert [(job.expired, job.data) for _, job in rules.unsent] == [(True, None), (False, 1)]


def test_early_results_are_bounded_and_never_pushed_out_by_awaited_ones():
    rules = JobRules({})
    for number in range(MAX_EARLY):
        rules.deliver(Delivery(name=f"early-{number}", data=number))
    with pytest.raises(Refused, match="no room"):
        rules.deliver(Delivery(name="one more", data=0))
    for name in map(str, range(KEPT_JOBS)):
        rules.await_job(JobWaiter(run_id="r", name=name))
        rules.deliver(Delivery(name=name, data=0))
    assert len(rules.ended) == KEPT_JOBS
    assert sum(job.early for job in rules.ended.values()) == MAX_EARLY
