"""How several hooks combine."""

from dataclasses import replace

import pytest

from batonpass import Hooks
from batonpass.agents.hook_chain import HookChain
from batonpass.models import ModelRequest


class Mark(Hooks):
    def __init__(self, mark):
        self.mark, self.notes = mark, []

    def before_turn(self, ctx, request):
        return replace(request, instructions=request.instructions + self.mark)

    def after_tool(self, ctx, tool, arguments, result):
        return result + self.mark

    def on_request(self, ctx, request):
        return self.mark

    def on_settled(self, ctx, decision, note):
        self.notes.append(note)


class Raises(Hooks):
    def before_tool(self, ctx, tool, arguments):
        raise PermissionError

    def on_settled(self, ctx, decision, note):
        raise OSError


class Returns(Hooks):
    def __init__(self, value):
        self.before_turn = self.before_tool = self.after_tool = lambda *arguments: value


A, B, W = Mark("a"), Mark("b"), Mark("w")


@pytest.mark.parametrize(
    ("own", "workers", "marks"),
    [
        (A, W, "a"),
        (Hooks(), W, "w"),
        ([A], W, "aw"),
        (A, [W], "aw"),
        ([A, Returns(None), B], [W], "abw"),
        ([W, A], W, "aw"),
    ],
)
async def test_results_pass_from_hook_to_hook_and_only_single_objects_replace(own, workers, marks):
    chain = HookChain("A", own, workers)
    assert await chain.get("after_tool")(None, "tool", {}, "") == marks
    request = ModelRequest(agent="A", instructions="", messages=[])
    assert (await chain.get("before_turn")(None, request)).instructions == marks
    assert chain.get("on_close") is None


async def test_before_turn_ignores_what_is_not_a_request():
    request = ModelRequest(agent="A", instructions="", messages=[])
    assert (
        await HookChain("A", Returns("logged"), None).get("before_turn")(None, request) is request
    )


async def test_the_first_supplied_result_counts_but_does_not_get_past_a_guard():
    own = [Returns(None), Returns(0), Returns(1)]
    assert await HookChain("A", own, None).get("before_tool")(None, "tool", {}) == 0
    with pytest.raises(PermissionError):
        await HookChain("A", own, Raises()).get("before_tool")(None, "tool", {})


async def test_each_hook_gets_its_own_note_although_another_was_added_and_raises():
    first, second = Mark("1"), Mark("2")
    note = await HookChain("A", [first], second).get("on_request")(None, None)
    with pytest.raises(OSError):
        await HookChain("A", [Raises(), first], second).get("on_settled")(None, None, note)
    assert (first.notes, second.notes) == (["1"], ["2"])
