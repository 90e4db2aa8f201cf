"""Stories with approvers and an audit trail. 0.1.0 had neither."""

from unittest.mock import patch

from batonpass import Agent, Approvers
from batonpass.store import StoreUnavailable
from batonpass.store.audit import AuditTrail
from batonpass.testing import call
from tests.histories.stories import Listening, story
from tests.payments import ANA, BO, DIRECTOR, approve, clerk, payer
from tests.waiting import eventually

WIDENING = Approvers(
    groups=["finance"],
    quorum=2,
    remind_every=2,
    escalate_after=0.2,
    escalation_groups=["directors"],
)
LEAD = Agent(
    "Lead", subagents=[clerk(payer(WIDENING)).delegate(approvers=Approvers(people=["bo"]))]
)


@story(
    LEAD,
    scripts={
        "Lead": [call("Clerk", input="Pay."), "Done."],
        "Clerk": [call("pay", amount=5), "Ok."],
    },
    hooks=Listening(),
    audit=True,
)
async def quorum_and_audit(client, id):
    """The store is away, so the child hands its entry to the root."""
    with patch.object(AuditTrail, "add", side_effect=StoreUnavailable("away")):
        run = await client.start("Lead", "Pay.", id=id)
        [delegation] = await run.wait()
        await approve(run, delegation, BO)
        [first] = await eventually(lambda: run.pending(person=DIRECTOR))
        await run.approve(first.id, arguments={"amount": 4}, person=ANA)
        [edited] = await run.wait(besides=[first.id])
        await approve(run, edited, DIRECTOR)

        async def has_answered():
            return (await run.status()).turn == 2

        await eventually(has_answered)
