"""Delegates: children that see only their input, at once. Run: python examples/delegate.py"""

import asyncio

from batonpass import Agent
from batonpass.testing import ScriptedModel, call

translator = Agent("Translator", description="Translates one text into one language.")
editor = Agent(
    "Editor",
    instructions="Get the notice translated into each language, and collect the results.",
    subagents=[translator.delegate(tool_name="translate")],
)

# For a real model, pass model="anthropic:NAME" or model="openai:NAME" instead.
TRANSLATIONS = {"German: Closed today": "Heute geschlossen", "Spanish: Closed today": "Hoy cerrado"}
script = ScriptedModel(
    {
        "Editor": [
            [call("translate", input=each) for each in TRANSLATIONS],
            lambda request: " / ".join(message.text for message in request.messages[-2:]),
        ],
        "Translator": [lambda request: TRANSLATIONS[request.messages[0].text]],
    }
)


async def main() -> None:
    result = await editor.run("'Closed today', in German and Spanish", model=script)
    print(result.output)
    print(f"{result.usage.children} children, {result.usage.turns} turns in all")


if __name__ == "__main__":
    asyncio.run(main())
