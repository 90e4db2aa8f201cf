"""How a tool that is run again finds its answers."""

from datetime import UTC, datetime

import pytest

from batonpass import ToolContext
from batonpass.agents.context import Suspended
from batonpass.types import Decision, Request


def answered(*pairs):
    def decision(prompt, data):
        place = {"agent": "A", "path": ["A"], "root_id": "r", "run_id": "r", "tool": "t"}
        now = datetime.now(UTC)
        request = Request(id="1", kind="input", prompt=prompt, arguments={}, opened_at=now, **place)
        return Decision(request=request, ok=True, at=now, arguments={}, data=data)

    return ToolContext(decisions=[decision(*pair) for pair in pairs])


def test_each_answer_is_given_once_and_only_to_its_own_question():
    ctx = answered(("Pay 5?", True), ("Code?", "a"), ("Code?", "b"))
    with pytest.raises(Suspended):
        ctx.ask("Pay 500?", bool)
    assert [ctx.ask("Code?"), ctx.ask("Code?"), ctx.ask("Pay 5?", bool)] == ["a", "b", True]
    with pytest.raises(Suspended):
        ctx.ask("Code?")
    assert ctx.approval is None


def test_an_answer_that_no_longer_fits_the_type_is_asked_for_again():
    with pytest.raises(Suspended) as suspension:
        answered(("How many?", "some")).ask("How many?", int)
    again = suspension.value.ask.prompt
    assert "did not fit" in again
    assert answered(("How many?", "some"), (again, 3)).ask("How many?", int) == 3
