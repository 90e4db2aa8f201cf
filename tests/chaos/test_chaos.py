import pytest

from tests.chaos.ledger import audit
from tests.chaos.storm import Storm


@pytest.mark.timeout(400)
@pytest.mark.slow
async def test_every_promise_holds_through_kills_a_server_restart_and_model_faults(tmp_path):
    counts, faults = await Storm(tmp_path, seed=1).blow(runs=10, kills=3)
    assert faults == []
    assert (counts["runs done"], counts["server restarts"]) == (10, 1)
    assert all(counts[name] for name in ("kills with runs open", "fault", "refund", "ship"))


@pytest.mark.parametrize(
    ("events", "fault"),
    [
        ([("ship", "r:1:0", "")] * 2, "started 2 times"),
        ([("refund", "r:1:0", "100")], "None was approved"),
        ([("approved", "r:1:0", "40"), ("refund", "r:1:0", "100")], "40 was approved"),
        ([("lookup", "r:1:0", "a"), ("lookup", "r:1:0", "b")], "another key"),
        ([("read", "r:1:0", ""), ("lookup", "r:1:0", "a")], "ran again"),
        ([("lookup", "r:1:0", "a"), ("turn", "r:1", "")], "ran again"),
        ([("turn", "r:1:0:1", ""), ("turn", "r:1", "")], "ran again"),
    ],
)
def test_the_audit_finds_each_kind_of_broken_promise(events, fault):
    [found] = audit(events)
    assert fault in found
