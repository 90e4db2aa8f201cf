import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic_core import to_json

from batonpass import Refused
from batonpass.types import Artifact, Result, UserMessage
from batonpass.types.start import RunInput
from batonpass.types.steps import CallTool, Finish, StepResult
from batonpass.workflows.lifecycle import rules
from batonpass.workflows.lifecycle.copies import branch, rename
from batonpass.workflows.transcript.rules import TranscriptRules
from tests.workflows.states import checkpoint, delegate, yes

parts = st.lists(st.text("a/%2F#", max_size=4), min_size=1, max_size=3)


def retried(state):
    return rules.begin(RunInput(agent="Lead", checkpoint=state), "run", "second")


def approved_call():
    return CallTool(id="1.9", name="pay", decisions=[yes()])


def tree():
    """A root with an approved call, and a parked child with another."""
    state = checkpoint(steps=[approved_call()])
    state.approvals.decisions.append(yes("run/1-B"))
    state.approvals.always["pay"] = yes()
    delegate(state).checkpoint = checkpoint("B", [1], steps=[approved_call()])
    return state


@given(parts, parts)
def test_no_two_conversations_share_a_key(one, other):
    keys = {rules.conversation_key(each[0], each[1:]) for each in (one, other)}
    assert len(keys) == 1 + (one != other)


@pytest.mark.parametrize("status", ["failed", "cancelled", "incomplete", "skipped", "done"])
def test_a_retry_queues_the_tasks_that_stopped_short_and_keeps_its_lineage(status):
    task = delegate(state := checkpoint(), status)
    state.steps[0].result = StepResult(text=status)
    state = retried(state)
    assert task.status == ("done" if status == "done" else "queued")
    assert (state.steps[0].result is None) == (status != "done")
    assert state.origin.lineage == "first" and state.stale


def test_a_retry_takes_back_a_failure_that_no_model_read_and_keeps_later_messages():
    transcript = TranscriptRules(state := checkpoint())
    task = delegate(state, "failed")
    state.steps[0].fail("B failed")
    transcript.add_results()
    transcript.extend([UserMessage(text="Any news?")])
    state = retried(state)
    assert (state.transcript.length, task.status, state.inbox[0].text) == (0, "queued", "Any news?")


def test_a_retry_refuses_a_childs_checkpoint_and_one_that_lacks_a_childs_work():
    with pytest.raises(Refused, match="retry its root"):
        retried(checkpoint("B", [1]))
    delegate(state := checkpoint(), "running")
    with pytest.raises(Refused, match="lacks what run/1-B did"):
        retried(state)


def test_a_child_gives_its_checkpoint_back_only_if_it_may_be_started_again():
    state = checkpoint("B", [1], finish=Finish())
    assert rules.child_result(state, "done").checkpoint is None
    assert rules.child_result(state, "failed").checkpoint == state
    assert rules.child_result(state, "idle").status == "paused"
    state.idle = True
    assert rules.child_result(state, "paused").status == "idle"


@pytest.mark.parametrize("how", ["fork", "reset", "retry of a reset"])
def test_no_yes_survives_a_fork_or_a_reset_at_any_depth(how):
    state = tree()
    if how == "fork":
        branch(state, "other")
    else:
        state.was_reset = True
        state = rules.after_reset(state, "second") if how == "reset" else retried(state)
    calls = [each.steps[0] for each in rules.family(state)]
    assert [(each.decisions, each.ask.prompt) for each in calls] == [([], "Pay?")] * 2
    assert not (state.approvals.decisions or state.approvals.always or state.was_reset)
    assert state.origin.lineage != "first" and state.tasks[0].ask_again


def test_a_reset_child_keeps_its_lineage_and_salts_all_under_it():
    state = checkpoint("B", [1])
    delegate(state).checkpoint = checkpoint("C", [1, 1])
    state = rules.after_reset(state, "new")
    assert [(each.origin.lineage, each.salt) for each in rules.family(state)] == [
        ("first", "new")
    ] * 2


def test_a_renamed_tree_keeps_its_decisions_and_delivers_them_to_the_new_ids():
    rename(state := tree(), "other")
    request = state.approvals.decisions[0].request
    assert (request.root_id, request.run_id) == ("other", "other/1-B")
    assert (state.tasks[0].run_id, state.origin.lineage) == ("other/1-B", "first")


@given(*[st.integers(0, 3000)] * 3)
def test_a_result_is_made_to_fit_unless_its_output_alone_is_too_large(output, artifact, unread):
    result = Result(
        status="done",
        output="o" * output,
        last_agent="A",
        artifacts=[Artifact(name="a", content="a" * artifact)],
        unread=["u" * unread],
    )
    fitted = rules.fitting(result, 2000)
    assert len(to_json(fitted)) < 2000 or (fitted == result and output > 1500)
    kept = {name: getattr(result, name) for name in fitted.omitted} | {"omitted": []}
    assert fitted.model_copy(update=kept) == result
