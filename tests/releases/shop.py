"""An app that uses only what 0.1.0 offers, so that every release can serve it."""

from batonpass import Agent, ToolContext, memory_tools, tool
from batonpass.testing import ScriptedModel, call


@tool
def read(size: int) -> str:
    return "x" * size


@tool(needs_approval=True)
def refund(amount: int, ctx: ToolContext) -> str:
    return f"refunded {amount} for {ctx.user}"


CALLS = {
    "Remember.": call("remember", text="Ada pays by Visa"),
    "Recall.": call("recall", query="Visa"),
    "Refund.": call("Billing", input="10"),
    # Billing's transcript is then long enough to be moved to the store.
    "Audit and refund.": call("Billing", input="49500"),
}


def triage(request):
    last = request.messages[-1]
    return last.text if last.role == "tool" else CALLS[last.text]


def read_twice(request):
    return [call("read", size=int(request.messages[0].text))] * 2


def report(request):
    *pages, refunded = (message.text for message in request.messages if message.role == "tool")
    return f"Read {len(''.join(pages))}, {refunded}"


MODEL = ScriptedModel({"Triage": triage, "Billing": [read_twice, call("refund", amount=5), report]})
BILLING = Agent("Billing", tools=[read, refund], model=MODEL)
TRIAGE = Agent("Triage", tools=[*memory_tools], subagents=[BILLING.delegate], model=MODEL)
