"""The app that today's workers serve: that of 0.1.0, with the features that have come since."""

from batonpass import Approvers, File, Plugin, ToolContext, tool
from tests.chaos.agents import MAX_HISTORY_EVENTS, agent, pay, team, work
from tests.chaos.scripts import ENTITLED_GROUP, image_for, quorum_for


def by_amount(amount):
    return Approvers(groups=[ENTITLED_GROUP], quorum=quorum_for(amount))


@tool(needs_approval=True, approvers=by_amount)
def refund_by_quorum(label: str, amount: int, ctx: ToolContext) -> str:
    return pay(label, amount, ctx, needs=quorum_for(amount))


@tool
def job(label: str, ctx: ToolContext):
    """The vendor finds the job in the ledger, under this call's key."""
    work("job", label, ctx)
    return ctx.defer(ctx.idempotency_key)


@tool(idempotent=True, max_attempts=30)
def scan(label: str, ctx: ToolContext) -> File:
    work("scan", label, ctx)
    return File(name="scan.png", data=image_for(label))


tools = [refund_by_quorum, job, scan]
triage = team(tools, [agent("Courier", "openai:any", tools).delegate(background=True)])
plugin = Plugin(max_history_events=MAX_HISTORY_EVENTS)
