import pytest

from tests.chaos.deployment import WORKERS
from tests.chaos.faults import KINDS, UPGRADE
from tests.chaos.trial import Trial


@pytest.mark.timeout(900)
@pytest.mark.slow
async def test_every_promise_holds_through_each_kind_of_fault(tmp_path):
    trial = Trial(tmp_path, runs=40, faults=len(WORKERS) + len(Trial.kinds))
    counts, broken = await trial.carry_out(print)
    assert broken == []
    assert counts["runs"] == 40
    assert all(counts[f"faults: {name}"] for name in KINDS)
    seen = ["model error", "refund", "rejected", "slow tool ended", "quorum met", "job result"]
    seen += ["text shown", "files seen", "said", "background task"]
    assert [what for what in seen if not counts[what]] == []


def test_the_long_form_has_every_kind_and_only_kills_while_old_workers_are_up(tmp_path):
    during, after = Trial(tmp_path, runs=1000, faults=200).schedule()
    assert len(during + after) == 200
    assert set(during) == {"kill-worker", UPGRADE} and during.count(UPGRADE) == len(WORKERS)
    assert set(after) == KINDS.keys() - {UPGRADE}
