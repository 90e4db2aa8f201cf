"""What the demo's agents say when no real model is named."""

from batonpass.models import ModelRequest
from batonpass.testing import ScriptedModel, call
from batonpass.types import Call

TICKET = "I was charged twice for order A-1042. Please put the extra back on my card. Maya"
TASK = "double-charge"
REFUNDED = "Refunded $49.00 of ch_2."


def _to_billing(input: str, *artifacts: str) -> Call:
    return call("handoff_to_Billing", input=input, task_id=TASK, artifacts=artifacts)


def _report(request: ModelRequest) -> Call:
    outcome = request.messages[-1].text
    report = REFUNDED if outcome == "Refunded $49.00" else outcome
    return call("return_to_delegator", input=report, is_task_complete=True)


def _reply(request: ModelRequest) -> str:
    if REFUNDED in request.messages[-1].text:
        return "Sorry, Maya. The extra $49.00 is on its way back to your card."
    return "Sorry, Maya. I could not refund that yet; we will be in touch."


SCRIPTED = ScriptedModel(
    {
        "Support": [
            call("find_order", order_id="A-1042"),
            _to_billing("Was this order charged twice?", "order"),
            _to_billing("To her card, as she asked."),
            _reply,
        ],
        "Billing": [
            call("list_charges", order_id="A-1042"),
            call(
                "return_to_delegator",
                input="Yes. Refund to card or as store credit?",
                is_task_complete=False,
            ),
            call("refund", charge_id="ch_2", amount=49.0),
            _report,
        ],
    }
)
