from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from batonpass import Budget, Refused
from batonpass.types.control import Send, Spawn
from batonpass.workflows.budget.rules import BudgetRules
from batonpass.workflows.children.rules import TaskRules
from batonpass.workflows.inbox import rules
from tests.workflows.states import checkpoint, delegate


@given(st.lists(st.one_of(st.integers(0, 150), st.just("interrupt")), max_size=200))
def test_messages_are_kept_once_each_in_order_and_within_the_capacity(commands):
    state = checkpoint()
    for command in commands:
        if command == "interrupt":
            rules.interrupt(state)
        elif not rules.is_repeat(state, message := Send(text=str(command), id=str(command))):
            with suppress(Refused):
                rules.send(state, message)
    sent = dict.fromkeys(str(each) for each in commands if each != "interrupt")
    assert [each.text for each in state.inbox] == list(sent)[: rules.CAPACITY]


def test_a_full_inbox_refuses_and_does_not_remember_the_message():
    state = checkpoint()
    for _ in range(rules.CAPACITY):
        rules.send(state, Send(text="hi"))
    with pytest.raises(Refused, match="is full"):
        rules.send(state, late := Send(text="late", id="1"))
    assert not rules.is_repeat(state, late)


def test_an_idle_agent_wakes_only_for_a_waking_message_that_no_interrupt_has_followed():
    state = checkpoint(idle=True)
    rules.send(state, Send(text="note", wake=False))
    assert not rules.is_awake(state)
    rules.send(state, Send(text="go"))
    assert rules.is_awake(state)
    rules.interrupt(state)
    assert not rules.is_awake(state) and len(state.inbox) == 2


def test_a_closed_agent_takes_no_message_and_no_child():
    state = checkpoint()
    rules.close(state)
    with pytest.raises(rules.Closed):
        rules.send(state, Send(text="hi"))
    with pytest.raises(rules.Closed):
        rules.spawn(TaskRules(state, "run"), Spawn(agent="B"), None)


def test_spawning_twice_with_one_id_gives_one_agent_and_the_budget_can_refuse_it():
    state = checkpoint()
    tasks, budget = TaskRules(state, "run"), BudgetRules(state.budget, state.path)
    budget.enter("Lead", Budget(max_children=0))
    first = rules.spawn(tasks, Spawn(agent="B", task_id="t"), None)
    assert rules.spawn(tasks, Spawn(agent="B", task_id="t"), budget) is first
    with pytest.raises(Refused, match="max_children=0"):
        rules.spawn(tasks, Spawn(agent="B"), budget)


def test_the_way_to_an_agent_leads_through_parked_ones_and_ends_at_a_running_one():
    state = checkpoint()
    parked = delegate(state, "idle")
    parked.checkpoint = checkpoint("B", [1])
    running = delegate(parked.checkpoint, "running")
    assert list(rules.descend(state, [1, 1, 7])) == [parked, running]
    delegate(state, "done"), delegate(state, "queued")
    for number, cause in [(2, "is closed"), (3, "has not started"), (4, "no task number 4")]:
        with pytest.raises(Refused, match=cause):
            list(rules.descend(state, [number]))
