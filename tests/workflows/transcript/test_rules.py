from hypothesis import given
from hypothesis import strategies as st

from batonpass.types import UserMessage
from batonpass.types.messages import Segment
from batonpass.types.pages import PAGE_BYTES
from batonpass.types.steps import CallTool, Finish, StepResult
from batonpass.workflows.transcript.rules import TranscriptRules
from tests.workflows.states import checkpoint, delegate

moves = st.lists(st.sampled_from([1, 40_000, 120_000, "turn", "store"]), max_size=25)


@given(moves)
def test_a_worker_can_rebuild_the_transcript_from_tails_pages_and_the_store(moves):
    rules, said, store, cache = TranscriptRules(checkpoint()), [], {}, []
    for move in [*moves, "turn"]:
        if move == "store":
            if span := rules.storable():
                store[str(span)] = said[span.start : span.stop]
                rules.mark_stored(Segment(key=str(span), count=len(span)))
        elif move == "turn":
            tail = rules.take_unsent()
            assert sum(len(each.encode()) for each in tail.entries) <= PAGE_BYTES
            while len(cache) < tail.start:
                page = rules.page(len(cache))
                stored = [entry for segment in page.stored for entry in store[segment.key]]
                cache = (stored or cache) + page.entries
            cache = cache[: tail.start] + tail.entries
            assert cache == said
        else:
            said.append(UserMessage(text=str(len(said)).ljust(move)))
            rules.extend(said[-1:])


def test_results_follow_the_order_of_the_calls_and_a_plain_answer_has_none():
    steps = [CallTool(id=id, result=StepResult(text=id)) for id in ("1.1", "1.2")]
    rules = TranscriptRules(checkpoint(steps=[*steps, Finish(result=StepResult())]))
    rules.add_results()
    assert [each.call_id for each in rules.state.transcript.entries] == ["1.1", "1.2"]
    assert rules.state.steps == [] and rules.state.unread_failure is None


def test_a_childs_failure_that_a_retry_may_replace_is_neither_stored_nor_saved():
    rules = TranscriptRules(state := checkpoint())
    rules.extend([UserMessage(text="x" * 200_000)])
    delegate(state, "failed")
    state.steps[0].fail("B failed")
    rules.add_results()
    assert (state.transcript.length, rules.savable_length(), rules.storable()) == (2, 1, range(1))
    state.finish = Finish()
    assert rules.savable_length() == 2
