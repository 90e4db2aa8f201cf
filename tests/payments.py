"""A tool with approvers, and the people who answer for it."""

from decimal import Decimal

from batonpass import Agent, Approvers, Person, ToolContext, tool
from batonpass.testing import ScriptedModel, call

KEY = "k" * 20 + "only-for-tests" + "k" * 10
ANA, BO, CY = (Person(id=id, groups=["finance"]) for id in ("ana", "bo", "cy"))
DIRECTOR = Person(id="dee", groups=["directors"])
OUTSIDER = Person(id="oz", groups=["sales"])
TWO = Approvers(groups=["finance"], quorum=2)


def payer(approvers=TWO, **options):
    """A `pay` tool, whose `paid` lists each amount that it has run with and who had said yes."""

    @tool(**{"needs_approval": True, "approvers": approvers} | options)
    async def pay(amount: Decimal, ctx: ToolContext, memo: str = "") -> str:
        pay.paid.append((amount, [vote.person.id for vote in ctx.approval.votes]))
        if pay.errors:
            raise pay.errors.pop()
        return f"paid {amount}"

    pay.paid, pay.errors = [], []
    return pay


def clerk(pay, **options):
    return Agent("Clerk", tools=[pay], **options)


def paying(*amounts, **arguments):
    calls = [call("pay", amount=amount, **arguments) for amount in amounts]
    return ScriptedModel({"Clerk": [calls, "done"]})


async def approve(run, request, *people):
    for person in people:
        receipt = await run.approve(request.id, person=person)
    return receipt
