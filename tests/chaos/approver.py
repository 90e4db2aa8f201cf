"""The person who answers requests. Each answer is in the ledger before the run can act on it."""

import random

from batonpass.types.requests import HAPPENED, RUN_AGAIN

SCRIPTED = ("yes", "no", "again")
"""A call with one of these names is approved. The last two also say what the person answers if
its outcome is then unknown."""


class Approver:
    def __init__(self, seed, ledger):
        self.seed, self.ledger = seed, ledger

    async def answer(self, run, request):
        label = request.arguments["label"]
        name, rng = label.rpartition(":")[2], random.Random(f"{self.seed} {label}")
        if request.kind == "unknown_outcome":
            self.ledger.write("unknown outcome", label)
            if self._was_paid(label):
                return await run.answer(request.id, HAPPENED)
            verdict = name if name in ("no", "again") else rng.choice(["no", "again"])
        else:
            verdict = "yes" if name in SCRIPTED else rng.choice(["yes", "yes", "less", "no"])
        if verdict == "again":
            self.ledger.write("run again", label)
            return await run.answer(request.id, RUN_AGAIN)
        if verdict == "no":
            self.ledger.write("rejected", label)
            return await run.reject(request.id, "No.")
        edit = {"amount": 40} if verdict == "less" else {}
        amount = (request.arguments | edit)["amount"]
        self.ledger.write("approved", label, request=request.id, amount=amount)
        return await run.approve(request.id, arguments=edit or None)

    def _was_paid(self, label):
        """Looks it up, as a person would at the payment provider."""
        approval = self.ledger.find("approved", label)[-1].detail["request"]
        return any(paid.detail["request"] == approval for paid in self.ledger.find("refund", label))
