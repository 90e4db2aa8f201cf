"""The app of the scenario `backtest`: four tool turns and an answer, from a scripted model."""

from batonpass import Agent, tool
from batonpass.testing import ScriptedModel, call

TURNS = 5


@tool(idempotent=True)
async def look(page: int) -> str:
    return f"page {page}"


lines = [*(call("look", page=page) for page in range(TURNS - 1)), "Done"]
reader = Agent("Reader", tools=[look], model=ScriptedModel({"Reader": lines}))
