"""Hooks veto one call and redact another's result. Run: python examples/hooks.py"""

import asyncio
import re

from batonpass import Agent, Hooks, ToolError, tool
from batonpass.testing import ScriptedModel, call


@tool
def account(customer: str) -> str:
    """Look up a customer's account."""
    return f"{customer} pays by card 4242424242424242."


class Privacy(Hooks):
    def before_tool(self, ctx, tool, arguments):
        if arguments["customer"] != ctx.metadata["customer"]:
            raise ToolError("That is someone else's account.")

    def after_tool(self, ctx, tool, arguments, result):
        return re.sub(r"\d{12}(?=\d{4})", "…", result)

    def on_close(self, ctx, reason):
        print(f"{ctx.agent} has closed: {reason}")


support = Agent("Support", tools=[account], hooks=Privacy())

# For a real model, pass model="anthropic:NAME" or model="openai:NAME" instead.
script = ScriptedModel(
    {
        "Support": [
            [call("account", customer="c-1"), call("account", customer="c-2")],
            lambda request: "\n".join(message.text for message in request.messages[-2:]),
        ]
    }
)


async def main() -> None:
    result = await support.run(
        "How do c-1 and c-2 pay?", metadata={"customer": "c-1"}, model=script
    )
    print(result.output)


if __name__ == "__main__":
    asyncio.run(main())
