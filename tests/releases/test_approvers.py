"""A worker of 0.1.0 knows nothing of approvers, and must not let anybody's yes count."""

import pytest

from batonpass.client.core.replayer import checkpoint_of
from batonpass.types.approvers import NEEDS_NEWER_WORKER
from tests.activities.test_quorum import start_from
from tests.payments import ANA, BO, KEY, approve
from tests.trees import histories, replay

pytestmark = pytest.mark.slow

APP = """
import batonpass
from batonpass import Agent, tool
from batonpass.testing import ScriptedModel, call

options = {}
if hasattr(batonpass, "Approvers"):
    options["approvers"] = batonpass.Approvers(groups=["finance"], quorum=2)
    plugin = batonpass.Plugin(audit=True)


@tool(needs_approval=True, **options)
def pay(amount: int) -> str:
    return "paid"


model = ScriptedModel({"Clerk": [call("pay", amount=5), lambda turn: turn.messages[-1].text]})
agent = Agent("Clerk", tools=[pay], model=model)
"""


async def test_an_old_worker_neither_settles_nor_asks_what_is_for_approvers(
    app, old, run_id, signing_key
):
    app.write(APP)
    worker = await app.start(BATONPASS_SIGNING_KEY=KEY)
    client = await app.client()
    run = await client.start("Clerk", "go")
    [request] = await run.wait()
    state = await checkpoint_of(client, run.id)
    await app.stop(worker)

    worker = await app.start(**old)
    await run.handle.signal("answer", {"id": request.id, "ok": True, "by": "anybody"})
    async for event in run.events():
        if event.type in ("stalled", "decision"):
            break
    assert event.type == "stalled"
    # An execution that starts on the old worker has no marker to keep it away.
    copy = await start_from(client, run_id, state)
    assert (await copy.result()).output == NEEDS_NEWER_WORKER
    await replay(client, await histories(client, copy.id))
    await app.stop(worker)

    await app.start(BATONPASS_SIGNING_KEY=KEY)
    await approve(run, request, ANA, BO)
    assert (await run.result()).output == "paid"
    assert [each.by for each in (await run.status()).ignored] == ["anybody"]
    kinds = [each.type for each in await client.audit(run=run.id, oldest_first=True)]
    assert kinds == ["request", "refusal", "vote", "vote", "decision", "outcome"]
    await client.store.close()
