"""Starts runs and takes each to its end, as a service would: it answers, retries and waits."""

import asyncio
import itertools
import random
from contextlib import asynccontextmanager, suppress

from temporalio.service import RPCError

from batonpass import BatonpassError, Refused, RunFailed
from tests.chaos.approver import Approver
from tests.waiting import eventually

RUNS_AT_ONCE = 24
STOPPED_SHARE = 0.2


class Runs:
    def __init__(self, client, ledger, seed, patience):
        self.client, self.ledger, self.seed, self.patience = client, ledger, seed, patience
        self.approver = Approver(seed, ledger)
        self.ids, self.closed = [], 0
        self._numbers, self._places = itertools.count(), asyncio.Semaphore(RUNS_AT_ONCE)

    async def add(self, count, tasks):
        """Start seeded runs in the task group, each as soon as there is room for it."""
        for _ in range(count):
            await self._places.acquire()
            tasks.create_task(self._seeded_run()).add_done_callback(
                lambda _: self._places.release()
            )

    @asynccontextmanager
    async def started(self, tree=None):
        """A new run. If the block gives up on it, the ledger says why."""
        id = f"r{next(self._numbers)}" + (f"-{tree}" if tree else "")
        self.ids.append(id)
        self.ledger.write("started", id)
        run = await persist(lambda: self.client.start("Triage", id, id=id))
        try:
            async with asyncio.timeout(self.patience):
                yield run
        except (TimeoutError, RPCError, BatonpassError) as error:
            cause = str(error) or f"it was still open after {self.patience} s"
            self.ledger.write("failed", id, cause=cause)
        self.closed += 1

    async def finish(self, run):
        while not (result := await persist(lambda: self._result_or_retry(run))):
            pass
        self.ledger.write("ended", run.id, output=result.output or result.reason)

    async def answer(self, run, request):
        with suppress(Refused):  # It may have been withdrawn, or answered at an earlier try.
            await persist(lambda: self.approver.answer(run, request))

    async def progress(self, entries):
        """Wait until that many more things have happened, or nothing is left to happen for now."""
        target = len(self.ledger.entries()) + entries
        with suppress(TimeoutError):
            await eventually(lambda: len(self.ledger.entries()) >= target, timeout=3)

    async def _seeded_run(self):
        async with self.started() as run:
            rng = random.Random(f"{self.seed} {run.id} stop")
            if rng.random() < STOPPED_SHARE:
                await eventually(lambda: self.ledger.find("turn", f"{run.id}:1"), timeout=None)
                await self.progress(rng.randint(1, 60))
                self.ledger.write("stopped", run.id)
                with suppress(RPCError, Refused):
                    await rng.choice([run.cancel, run.handle.terminate])()
            await self.finish(run)

    async def _result_or_retry(self, run):
        while requests := await run.wait():
            for request in requests:
                await self.answer(run, request)
        try:
            return await run.result()
        except RunFailed as failure:
            if not self.ledger.find("stopped", run.id) or failure.status == "failed":
                self.ledger.write("failed", run.id, cause=str(failure))
            await run.retry()
            self.ledger.write(f"{failure.status} and retried", run.id)


async def persist(operation):
    """Try again while Temporal, the store or the workers are away, but not after a refusal."""
    for tries_left in reversed(range(90)):
        try:
            return await operation()
        except (RPCError, BatonpassError) as error:
            if isinstance(error, Refused) or not tries_left:
                raise
        await asyncio.sleep(1)
