"""The vendor of outside jobs. It delivers each result early or late, and some of them twice."""

import asyncio
import random
from contextlib import suppress

from temporalio.service import RPCError

from batonpass import BatonpassError
from tests.chaos.ledger import run_of


class Vendor:
    def __init__(self, runs):
        self.runs, self.ledger = runs, runs.ledger

    async def serve(self):
        """Do each job that a tool starts, until cancelled."""
        seen = 0
        async with asyncio.TaskGroup() as tasks:
            while True:
                for what, label, detail, _ in self.ledger.entries()[seen:]:
                    seen += 1
                    if what == "job":
                        tasks.create_task(self._do(label, detail["key"]))
                await asyncio.sleep(0.1)

    async def _do(self, label, name):
        rng, data = random.Random(f"{self.runs.seed} {label} job"), f"The result of {name}."
        if rng.random() < 0.6:  # Otherwise it is likely to come before the tool has returned.
            await self.runs.progress(rng.randint(10, 100))
        self.ledger.write("delivered", label, key=name, data=data)
        for _ in range(rng.randint(1, 2)):
            await self._deliver(run_of(label), name, data)

    async def _deliver(self, id, name, data):
        """As a webhook does, it tries until it is accepted: a stopped run may yet be retried."""
        while run := self.runs.open.get(id):
            with suppress(RPCError, BatonpassError):
                return await run.deliver(name, data)
            await asyncio.sleep(1)
