"""Stories of budgets in dollars, and of budgets that ask for more."""

from batonpass import Agent, Budget
from batonpass.testing import call
from tests.histories.stories import settle, story
from tests.spending import PRICES, WORK, turns, work

LEAF = Agent("Leaf", tools=[work], budget=Budget(max_tool_calls=2, on_limit="ask"))


@story(
    Agent("Lead", subagents=[LEAF.delegate]),
    scripts={"Lead": turns([call("Leaf", input="Go.")]), "Leaf": turns(*[WORK] * 9)},
    prices=PRICES,
)
async def asking_for_more(client, id):
    """The root is allowed more money, the child more tool calls, and then the root is refused."""
    budget = Budget(max_cost="0.20", max_seconds=3600, on_limit="ask", expires_in=3600)
    run = await client.start("Lead", "Help.", id=id, budget=budget)
    edited = ("approve", {"arguments": {"max_cost": "0.50"}})
    await settle(run, edited, ("approve", {}), ("reject", {}))
