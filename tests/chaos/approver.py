"""The people who answer requests. Each answer is in the ledger before the run can act on it."""

import random
from contextlib import suppress

from batonpass import Person, Refused
from batonpass.types.requests import HAPPENED, RUN_AGAIN
from tests.chaos.scripts import ENTITLED_GROUP

SCRIPTED = ("yes", "no", "again")
"""A call with one of these names is approved. The last two also say what the person answers if
its outcome is then unknown."""

ENTITLED = [Person(id=f"approver-{n}", groups=[ENTITLED_GROUP]) for n in range(5)]
OUTSIDER = Person(id="outsider", groups=["sales"])


class Approver:
    def __init__(self, seed, ledger):
        self.seed, self.ledger = seed, ledger

    async def answer(self, run, request):
        """Give one answer that counts. A request with a quorum may then wait for more."""
        label = request.arguments["label"]
        name, rng = label.rpartition(":")[2], random.Random(f"{self.seed} {label}")
        person = next(filter(request.waits_for, ENTITLED)) if request.quorum else None
        if request.kind == "unknown_outcome":
            self.ledger.write("unknown outcome", label)
            if self._was_paid(label):
                return await run.answer(request.id, HAPPENED, person=person)
            verdict = name if name in ("no", "again") else rng.choice(["no", "again"])
        else:
            if request.quorum:
                self.ledger.write("votes listed", label, request=request.id, yes=request.quorum.yes)
                rng = random.Random(f"{self.seed} {label} {person.id}")
                await self._try_in_vain(run, request, rng)
            verdicts = ["yes"] * (6 if request.quorum else 2) + ["less", "no"]
            verdict = "yes" if name in SCRIPTED else rng.choice(verdicts)
        if verdict == "again":
            self.ledger.write("run again", label)
            return await run.answer(request.id, RUN_AGAIN, person=person)
        if verdict == "no":
            self.ledger.write("rejected", label)
            return await run.reject(request.id, "No.", person=person)
        is_edit = verdict == "less" and request.arguments["amount"] != 40
        await self._approve(run, request, person, {"amount": 40} if is_edit else None)

    async def _try_in_vain(self, run, request, rng):
        """A yes that must not count: an unsigned one, an outsider's, or somebody's second."""
        voters = [vote.person for vote in request.quorum.votes]
        with suppress(Refused):
            await self._approve(run, request, rng.choice([None, OUTSIDER, *voters]))

    async def _approve(self, run, request, person, edit=None):
        label, amount = request.arguments["label"], (edit or request.arguments)["amount"]
        who = {"person": person.id, "groups": person.groups} if person else {}
        self.ledger.write("approved", label, request=request.id, amount=amount, edit=edit, **who)
        receipt = await run.approve(request.id, arguments=edit, person=person)
        if receipt.request:
            self.ledger.write("vote counted", label, request=receipt.request.id, person=person.id)
        elif request.quorum and receipt.decision and receipt.decision.ok:
            # The next person is quick, and could hide a decision that came one vote too soon.
            self.ledger.write("quorum met", label, request=request.id, amount=amount)

    def _was_paid(self, label):
        """Looks it up, as a person would at the payment provider."""
        approval = self.ledger.find("approved", label)[-1].detail["request"]
        return any(paid.detail["request"] == approval for paid in self.ledger.find("refund", label))
