"""One whole chaos test: it begins on 0.1.0's workers, upgrades them, and then causes all faults."""

import asyncio
import os
import random
import secrets
from collections import Counter, defaultdict
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from tests.chaos.audit import audit
from tests.chaos.deployment import WORKERS, Deployment
from tests.chaos.faults import KINDS, UPGRADE, Faults
from tests.chaos.ledger import Ledger
from tests.chaos.model import responder
from tests.chaos.runs import Runs
from tests.chaos.vendor import Vendor
from tests.model_server import ModelServer
from tests.trees import histories, replay

OLD_RELEASE = "0.1.0"
FAULTS_AT_ONCE = 8
"""Counting those that wait for their target."""
REPLAY_EVERY = 5
"""Of the seeded runs. Those that a fault starts are all replayed."""


@dataclass
class Trial:
    folder: Path
    runs: int
    faults: int
    seed: int = 1
    kinds: tuple[str, ...] = tuple(name for name in KINDS if name != UPGRADE)
    upgrade: bool = True
    """Without it, the old release's workers meet every fault."""
    patience: float = 400
    """The seconds after which a run counts as stuck."""

    async def carry_out(self, report=lambda line: None):
        """The counts of what happened, and the promises that were broken."""
        self._report, self._counts = report, Counter()
        ledger = Ledger(self.folder / "ledger.jsonl")
        ledger.path.touch()
        with (
            patch.dict(os.environ, BATONPASS_SIGNING_KEY=secrets.token_hex(32)),
            ModelServer(responder(self.seed, ledger), record=False) as model,
        ):
            deployment = Deployment(self.folder, model.env | {"CHAOS_LEDGER": str(ledger.path)})
            async with deployment.running(OLD_RELEASE):
                runs = Runs(deployment.client, ledger, self.seed, self.patience)
                async with asyncio.TaskGroup() as tasks:
                    vendor = tasks.create_task(Vendor(runs).serve())
                    await self._run_with_faults(runs, Faults(deployment, runs, ledger))
                    vendor.cancel()
                report("Replaying histories.")
                unreplayable = await self._replay(deployment.client, runs.ids)
        self._counts.update(entry.what for entry in ledger.entries())
        self._counts["runs"] = runs.closed
        return self._counts, [*model.refusals, *unreplayable, *audit(ledger.entries())]

    def schedule(self):
        """The kinds of fault during the upgrade, and those after it."""
        rng, during = random.Random(self.seed), []
        if self.upgrade:
            # While old workers are up, only a fault that they survive.
            during = (["kill-worker"] * (self.faults // 50) + [UPGRADE]) * len(WORKERS)
        count = max(self.faults - len(during), 0)
        weights = [KINDS[name].weight for name in self.kinds]
        after = [*self.kinds, *rng.choices(self.kinds, weights, k=count)][:count]
        rng.shuffle(after)
        return during, after

    async def _run_with_faults(self, runs, faults):
        """Each fault first starts its share of the runs, so that it always meets work."""
        during, after = self.schedule()
        names = during + after
        seeded = max(self.runs - sum(KINDS[name].own_runs for name in names), 0)
        targets, places = defaultdict(asyncio.Lock), asyncio.Semaphore(FAULTS_AT_ONCE)

        async def cause(number):
            name, rng = names[number], random.Random(f"{self.seed} fault {number}")
            kind = KINDS[name]
            async with places, targets[kind.target] if kind.target else nullcontext():
                share = (number + 1) * seeded // len(names) - number * seeded // len(names)
                await runs.add(share, tasks)
                await runs.progress(rng.randint(3, 15))
                self._counts["faults"] += 1
                self._counts[f"faults: {name}"] += 1
                done = f"{runs.closed} of {self.runs} runs done"
                self._report(f"Fault {self._counts['faults']} of {len(names)}, {done}: {name}")
                await kind.cause(faults, rng)

        async with asyncio.TaskGroup() as tasks:
            for number in range(len(during)):
                await cause(number)
            runs.use_new_features = self.upgrade
            for number in range(len(during), len(names)):
                tasks.create_task(cause(number))

    async def _replay(self, client, ids):
        failures = []
        for number, id in enumerate(ids):
            if "-" in id or number % REPLAY_EVERY == 0:
                found = await histories(client, id)
                self._counts["histories replayed"] += len(found)
                try:
                    await replay(client, found)
                except Exception as error:
                    failures.append(f"{id} does not replay: {error}")
        return failures
