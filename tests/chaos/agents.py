"""The agents under test. Each tool records its start, then takes long enough to meet a fault.

Workers of earlier releases load this too, so it uses only what 0.1.0 had.
"""

import asyncio
import os
import random
import time

from batonpass import Agent, Budget, ModelSettings, ToolContext, tool
from tests.chaos.ledger import Ledger

LARGE_BYTES = 150_000
"""Enough for a result to go to the store."""
MAX_HISTORY_EVENTS = 60
"""Few, so that faults also land in the middle of continuing as new."""

ledger = Ledger(os.environ["CHAOS_LEDGER"])
worker = os.environ["CHAOS_WORKER"]


def work(what, label, ctx, large=False, **detail):
    ledger.write(what, label, key=ctx.idempotency_key, worker=worker, **detail)
    rng = random.Random(label)
    time.sleep(rng.uniform(0, 1))
    ledger.write("returned", label)
    return rng.randbytes(LARGE_BYTES // 2).hex() if large else f"{what} done"


def pay(label, amount, ctx, **detail):
    approval = ctx.approval and ctx.approval.request.id
    return work("refund", label, ctx, amount=amount, request=approval, **detail)


@tool(idempotent=True, max_attempts=30)
def lookup(label: str, ctx: ToolContext, large: bool = False) -> str:
    return work("lookup", label, ctx, large)


@tool
def ship(label: str, ctx: ToolContext, large: bool = False) -> str:
    return work("ship", label, ctx, large)


@tool(needs_approval=True)
def refund(label: str, amount: int, ctx: ToolContext) -> str:
    return pay(label, amount, ctx)


@tool(needs_approval=True, task_queue=os.environ["CHAOS_TOOL_QUEUE"])
def refund_by_bank(label: str, amount: int, ctx: ToolContext) -> str:
    return pay(label, amount, ctx)


@tool(idempotent=True, max_attempts=30, timeout=3600)
async def slow(label: str, sibling: str) -> str:
    """Takes until the test lets it go."""
    ledger.write("slow tool", label)
    while not ledger.find("let go", sibling):
        await asyncio.sleep(0.2)
    ledger.write("slow tool ended", label, sibling=sibling)
    return "slow done"


def agent(name, model, more_tools, **options):
    tools = [lookup, ship, refund, refund_by_bank, slow, *more_tools]
    settings = ModelSettings(max_attempts=30)
    return Agent(name, tools=tools, model=model, model_settings=settings, **options)


def team(more_tools=(), more_subagents=()):
    """The root agent."""
    clerk = agent("Clerk", "openai-chat:any", more_tools)
    specialist = agent("Specialist", "anthropic:any", more_tools, subagents=[clerk.delegate])
    closer = agent("Closer", "openai:any", more_tools)
    return agent(
        "Triage",
        "openai-chat:any",
        more_tools,
        subagents=[clerk.delegate, specialist.bidirectional, closer.handoff, *more_subagents],
        budget=Budget(max_turns=60, max_tool_calls=80),
    )
