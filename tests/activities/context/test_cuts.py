"""Properties of the view of a log, and of where it is cut."""

from itertools import count

from hypothesis import given
from hypothesis import strategies as st

from batonpass.activities.context import cuts
from batonpass.activities.context.view import OURS, View
from batonpass.models import ModelRequest
from batonpass.types.messages import AssistantMessage, Call, Summary, ToolResult, UserMessage

sizes = st.sampled_from([0, 10, 100, 3000])
moves = st.one_of(
    st.tuples(st.just("user"), sizes),
    st.tuples(st.just("turn"), sizes, st.lists(sizes, max_size=3), st.integers(0, 3)),
    st.tuples(st.just("compact")),
)


@st.composite
def logs(draw):
    """As runs write them, some stopping before their results. No two texts are the same."""
    numbers = count()

    def text(size):
        return f"{next(numbers)}:" + "x" * size

    log = [UserMessage(text=text(10))]
    for move in draw(st.lists(moves, min_size=1, max_size=25)):
        match move:
            case "user", size:
                log.append(UserMessage(text=text(size)))
            case "turn", size, results, missing:
                calls = [Call(id=f"1.{n}", name="t") for n in range(len(results))]
                log.append(AssistantMessage(text=text(size), calls=calls))
                if missing < 3:
                    pairs = zip(calls, results, strict=True)
                    log += (ToolResult(call_id=c.id, name="t", text=text(n)) for c, n in pairs)
            case _ if cut := cuts.for_overflow(log):
                log = compacted(log, cut)
    return log


def view(log):
    return View().of(log)


def compacted(log, cut):
    return [*log, Summary(text="s" * 500, keep=len(log) - cut)]


def by_size(log, limit):
    seen = View()
    request = ModelRequest(agent="A", instructions="", messages=seen.of(log))
    return cuts.for_size(log, seen, request, limit)


def unread(log):
    last = max((at for at, entry in enumerate(log) if entry.role == "assistant"), default=-1)
    return [entry for entry in log[last + 1 :] if entry.role != "summary"]


def assert_valid(messages):
    assert messages[-1].role != "assistant"
    owed = []
    for message in messages:
        if message.role == "tool":
            assert message.call_id == owed.pop(0)
        else:
            assert not owed
            owed = [call.id for call in getattr(message, "calls", ())]
    assert not owed


@given(logs(), st.integers(0, 80), st.integers(0, 80))
def test_every_call_is_followed_by_its_one_result_wherever_a_log_is_cut(log, end, keep):
    assert_valid(view(log))
    assert_valid(view(log[:end]))
    assert_valid(view([*log, Summary(text="s", keep=keep)]))


@given(logs(), st.lists(st.integers(0, 80)))
def test_a_view_that_follows_a_log_equals_a_fresh_one(log, ends):
    following = View()
    for end in [*sorted(ends), *ends]:
        fresh = View()
        assert (following.of(log[:end]), following.size) == (fresh.of(log[:end]), fresh.size)


def test_the_prompt_to_continue_stays_in_later_views():
    log = [UserMessage(text="Write."), AssistantMessage(text="It was a dark")]
    assert view([*log, AssistantMessage(text="night.")])[:3] == view(log)


@given(logs())
def test_without_a_summary_the_view_has_every_entry_in_order(log):
    log = [entry for entry in log if entry.role != "summary"]
    assert [message for message in view(log) if message in log] == log


@given(logs())
def test_overflows_run_out_of_cuts_and_keep_unread_messages_and_whole_turns(log):
    waiting = [entry for entry in unread(log) if entry.role == "user"]
    for _ in range(1 + sum(entry.role == "assistant" for entry in log)):
        if not (cut := cuts.for_overflow(log)):
            break
        assert cut == len(log) or log[cut].role != "tool"
        log = compacted(log, cut)
        assert_valid(view(log))
        assert all(message in view(log) for message in waiting)
    assert cuts.for_overflow(log) is None
    assert [m for m in view(log) if m.role != "user" or m.by != OURS] == waiting


@given(logs(), st.sampled_from([1, 50, 500]))
def test_a_cut_by_size_keeps_all_that_is_unread_and_is_not_made_twice(log, limit):
    if cut := by_size(log, limit):
        after = compacted(log, cut)
        assert all(entry in view(after) for entry in unread(log) if entry in view(log))
        assert by_size(after, limit) is None


def test_a_context_is_cut_only_past_its_size_and_keeps_the_latest_quarter():
    log = [UserMessage(text="u" * 100), AssistantMessage(text="a" * 100)] * 10
    log.append(UserMessage(text="u" * 100))
    assert (by_size(log, None), by_size(log, 525)) == (None, None)
    assert by_size(log, 524) == len(log) - 5
