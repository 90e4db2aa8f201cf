"""A budget stops children that would go on for ever. Run: python examples/budget.py"""

import asyncio

from batonpass import Agent, Budget, tool
from batonpass.testing import ScriptedModel, call


@tool
def search(query: str) -> str:
    """Search the archive."""
    return "Nothing yet."


researcher = Agent("Researcher", description="Searches the archive.", tools=[search])
lead = Agent("Lead", subagents=[researcher.delegate], budget=Budget(max_tool_calls=3))

# For a real model, pass model="anthropic:NAME" or model="openai:NAME" instead.
script = ScriptedModel(
    {
        "Lead": [[call("Researcher", input="Letters"), call("Researcher", input="Ledgers")]],
        "Researcher": lambda request: call("search", query=request.messages[0].text),
    }
)


async def main() -> None:
    result = await lead.run("Find the missing deed", model=script)
    print(f"{result.status}: {result.reason}")
    print(f"The researchers made {result.usage.tool_calls} calls between them.")


if __name__ == "__main__":
    asyncio.run(main())
