import pytest

from batonpass import Refused
from batonpass.workflows.ui.rules import status_of
from tests.workflows.states import checkpoint, delegate, yes


def test_a_status_is_of_the_agent_at_a_position_with_the_requests_at_and_below_it():
    state = checkpoint()
    parked, running, _ = (delegate(state, each) for each in ("idle", "running", "done"))
    parked.checkpoint, parked.delivered = checkpoint("B", [1], idle=True, turn=3), True
    running.execution = "started"
    pending = [yes().request.model_copy(update={"position": at}) for at in ([], [2, 1], [21])]
    found = [status_of(state, "run", "running", pending, [number]) for number in (1, 2, 3)]
    assert [(each.state, each.elsewhere, each.turn, each.pending) for each in found] == [
        ("idle", False, 3, []),
        ("running", True, 0, [pending[1]]),
        ("closed", False, 0, []),
    ]
    assert status_of(state, "run", "closed", [], [1]).state == "closed"
    with pytest.raises(Refused, match="no task number 4"):
        status_of(state, "run", "running", [], [4])
