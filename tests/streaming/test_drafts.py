"""From a model's pieces, through the store, to a viewer's text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from batonpass.activities.providers.reply import without_thinking
from batonpass.activities.streaming.draft import Draft
from batonpass.activities.streaming.visible import VisibleText
from batonpass.client.events.drafts import WatchedDraft
from batonpass.store import Store, drafts


def written(draft, text):
    draft.visible.add(text)
    return draft.next_piece()


@pytest.fixture
async def stored(store_url):
    store = Store(store_url)
    yield store._drafts
    await store.close()


async def catch_up(stored, watched, turn="t"):
    for piece in await stored.read({turn: watched.position}):
        watched.add(piece)
    return watched.text


async def test_a_frozen_worker_that_wakes_neither_adds_nor_deletes_anything(stored):
    frozen, later, watched = Draft("t", 1, print), Draft("t", 2, print), WatchedDraft()
    await stored.write([written(frozen, "Old ")], {})
    assert await catch_up(stored, watched) == "Old "
    await stored.write([written(later, "New ")], {})
    await stored.write([written(frozen, "stale"), written(later, "text")], {})
    assert await catch_up(stored, watched) == await catch_up(stored, WatchedDraft()) == "New text"
    await stored.write([], {"t": frozen.last_position})
    assert await catch_up(stored, WatchedDraft()) == "New text"

    await stored.write([], {"t": later.last_position})
    assert await stored.read({"t": 0}) == []
    await stored.write([written(frozen, " end")], {})
    assert await catch_up(stored, WatchedDraft()) == ""


async def test_only_a_draft_that_has_stopped_growing_is_abandoned(stored, monkeypatch):
    dead, slow, now = Draft("dead", 1, print), Draft("slow", 1, print), drafts.time.time()
    with monkeypatch.context() as patch:
        patch.setattr(drafts.time, "time", lambda: now - drafts.ABANDONED_SECONDS - 1)
        await stored.write([written(dead, "Gone"), written(slow, "Still ")], {})
    await stored.write([written(slow, "here")], {})
    await stored.delete_abandoned()
    assert [piece.text for piece in await stored.read({"dead": 0, "slow": 0})] == ["Still ", "here"]


async def test_more_drafts_than_fit_one_statement_are_all_written(stored):
    pieces = [written(Draft(f"{number:04}", 1, print), f"text {number}") for number in range(7000)]
    await stored.write(pieces, {})
    assert await stored.read({piece.turn: 0 for piece in pieces}) == pieces


async def test_a_request_to_stop_reaches_the_worker_and_no_viewer(stored):
    assert not await stored.ask_to_stop("t") and not await stored.ask_to_stop("t")
    await stored.write([written(Draft("t", 1, print), "Text")], {})
    assert await stored.ask_to_stop("t") and await stored.ask_to_stop("t")
    assert await stored.asked_to_stop(["t", "other"]) == {"t"}
    assert len(await stored.read({"t": 0})) == 1


@given(st.lists(st.tuples(st.text("ab ", min_size=1), st.sampled_from(["ok", "lost", "unsure"]))))
def test_failed_writes_never_garble_the_text(writes):
    draft, watched = Draft("t", 1, print), WatchedDraft()
    for text, outcome in [*writes, ("end", "ok")]:
        piece = written(draft, text)
        if piece and outcome != "lost":
            watched.add(piece)
        if outcome != "ok":
            draft.was_lost()
        assert str(draft.visible).startswith(watched.text)
    assert watched.text == str(draft.visible)


@pytest.mark.parametrize(
    "reply",
    [
        "<think>Secret.</think>\n\nHello.",
        "\n <think>\nSecret\n</think>Hello <think> again",
        "<think>Secret, and never closed",
        "<b>Hello</b>\n</thin ice>",
        "Use <think> and\n</think>\nas tags.",
    ],
)
def test_thinking_is_not_visible_wherever_the_pieces_are_cut(reply):
    visible, answer = VisibleText(), without_thinking(reply)
    for character in reply:
        visible.add(character)
        assert answer.startswith(str(visible))
    assert str(visible) == answer
