"""A team: one `task` tool for many members. Run: python examples/team.py"""

import asyncio

from batonpass import Agent, tool
from batonpass.testing import ScriptedModel, call

CHANGELOG: list[str] = []


@tool
def append(entry: str) -> str:
    """Add an entry to the changelog."""
    CHANGELOG.append(entry)
    return "added"


# Serial, so that its entries keep the order of the calls. The reviewer works beside it.
scribe = Agent("Scribe", description="Keeps the changelog.", tools=[append], serial=True)
reviewer = Agent("Reviewer", description="Reviews a change.")
lead = Agent("Lead", instructions="Prepare the release.", team=[scribe, reviewer])

# For a real model, pass model="anthropic:NAME" or model="openai:NAME" instead.
script = ScriptedModel(
    {
        "Lead": [
            [
                call("task", agent="Scribe", prompt="Fix rounding"),
                call("task", agent="Scribe", prompt="Add refunds"),
                call("task", agent="Reviewer", prompt="Review the refunds"),
            ],
            "The release is ready.",
        ],
        "Scribe": [lambda request: call("append", entry=request.messages[0].text), "Noted."],
        "Reviewer": ["No objections."],
    }
)


async def main() -> None:
    result = await lead.run("Release 1.2", model=script)
    print(result.output, CHANGELOG)


if __name__ == "__main__":
    asyncio.run(main())
