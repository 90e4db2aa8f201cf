"""The agents under test. Each tool records its start, then takes long enough to be killed in."""

import os
import random
import time

from batonpass import Agent, Budget, ModelSettings, Plugin, ToolContext, tool
from tests.chaos.ledger import Ledger

ledger = Ledger(os.environ["CHAOS_LEDGER"])


def work(what, label, detail=""):
    ledger.write(what, label, detail)
    time.sleep(random.Random(label).uniform(0, 0.6))
    return f"{what} done"


@tool(idempotent=True, max_attempts=30)
def lookup(label: str, ctx: ToolContext) -> str:
    return work("lookup", label, ctx.idempotency_key)


@tool
def ship(label: str) -> str:
    return work("ship", label)


@tool(needs_approval=True)
def refund(label: str, amount: int) -> str:
    return work("refund", label, amount)


def agent(name, model, **options):
    settings = ModelSettings(max_attempts=30)
    return Agent(
        name, tools=[lookup, ship, refund], model=model, model_settings=settings, **options
    )


clerk = agent("Clerk", "openai-chat:any")
specialist = agent("Specialist", "anthropic:any", subagents=[clerk.delegate])
closer = agent("Closer", "openai:any")
triage = agent(
    "Triage",
    "openai-chat:any",
    subagents=[clerk.delegate, specialist.bidirectional, closer.handoff],
    budget=Budget(max_turns=60, max_tool_calls=80),
)

# Short histories, so that kills also land in the middle of continuing as new.
plugin = Plugin(max_history_events=60)
