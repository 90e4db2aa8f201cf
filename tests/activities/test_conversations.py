from unittest.mock import AsyncMock, Mock

import pytest
from temporalio.client import WorkflowExecutionStatus
from temporalio.testing import ActivityEnvironment

from batonpass import Plugin
from batonpass.activities.conversations import claim
from batonpass.types.activities import ClaimInput, Holder


@pytest.mark.parametrize(("status", "holder"), [("CONTINUED_AS_NEW", "one"), ("TERMINATED", None)])
async def test_a_holder_seen_in_the_act_of_continuing_keeps_its_turn(status, holder, tmp_path):
    # A real server gives this description only in a race.
    seen = Mock(status=WorkflowExecutionStatus[status], raw_info=Mock(first_run_id="first"))
    seen.parent_id = None
    temporal = Mock(get_workflow_handle=lambda id: Mock(describe=AsyncMock(return_value=seen)))
    runtime = Plugin(store=f"sqlite:///{tmp_path / 'store.db'}")._check()
    for id in ("one", "two"):
        given = ClaimInput(conversation="c", holder=Holder(run_id=id, execution="first"))
        claimed = await ActivityEnvironment(temporal).run(claim, runtime, given, None)
    await runtime.store.close()
    assert claimed.waiting_for == holder
