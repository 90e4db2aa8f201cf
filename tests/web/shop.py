"""A run with all that a tenant could leak: a child, a request, a file, a job and a conversation."""

import uuid

from batonpass import Agent, ToolContext, tool
from batonpass.testing import ScriptedModel, call


@tool(needs_approval=True)
def refund(amount: int) -> str:
    return f"refunded {amount}"


@tool
def check(ctx: ToolContext):
    return ctx.defer("check-1")


def _count_messages(request):
    return f"{sum(message.role == 'user' for message in request.messages)} so far"


BILLING = Agent("Billing", tools=[refund])
TRIAGE = Agent("Triage", subagents=[BILLING.delegate])
AGENTS = (TRIAGE, Agent("Checker", tools=[check]), Agent("Chat"))


def script():
    return ScriptedModel(
        {
            "Triage": [call("Billing", input="Refund"), "Done."],
            "Billing": [call("refund", amount=5), lambda request: request.messages[-1].text],
            "Checker": [call("check"), lambda request: request.messages[-1].text],
            "Chat": [_count_messages] * 5,
        }
    )


def new_label():
    """Tests share a Temporal server, and so each needs labels of its own."""
    return f"t{uuid.uuid4().hex[:8]}"
