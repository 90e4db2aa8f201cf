"""A tool that needs a yes, and trees of agents that call it."""

from batonpass import Agent, tool
from batonpass.testing import ScriptedModel, call
from tests.trees import results


def refunder(**options):
    """A `refund` tool, whose `paid` lists the amounts that it has run with."""

    @tool(**{"needs_approval": True} | options)
    async def refund(amount: int, order: str = "o-1") -> str:
        refund.paid.append(amount)
        return f"refunded {amount}"

    refund.paid = []
    return refund


def refunds(*amounts):
    return [call("refund", amount=amount) for amount in amounts]


def chain(*tools, **options):
    """Top, which delegates to Middle, which delegates to Leaf. `options` are by agent."""
    leaf = Agent("Leaf", tools=list(tools), **options.get("Leaf", {}))
    middle = Agent("Middle", subagents=[leaf.delegate], **options.get("Middle", {}))
    return Agent("Top", subagents=[middle.delegate], **options.get("Top", {}))


def chain_script(*turns_of_leaf):
    return ScriptedModel(
        {
            "Top": [call("Middle", input="go"), "done"],
            "Middle": [call("Leaf", input="go"), "done"],
            "Leaf": [*turns_of_leaf, "done"],
        }
    )


def told(model, agent):
    """The results that an agent's model has read, as of its last turn."""
    return results([request for request in model.requests if request.agent == agent][-1])


def by_amount(requests):
    return {request.arguments["amount"]: request for request in requests}
