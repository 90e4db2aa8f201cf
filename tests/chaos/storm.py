"""Runs the trees, answers their requests, and breaks things meanwhile."""

import asyncio
import os
import random
import signal
from collections import Counter
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path

from temporalio.service import RPCError

from batonpass import BatonpassError, Refused, RunFailed
from batonpass.worker.devserver.server import embedded_server
from tests.chaos.ledger import Ledger, audit
from tests.chaos.model import responder
from tests.model_server import ModelServer
from tests.processes import App, free_port
from tests.trees import histories, replay
from tests.waiting import eventually

WORKERS = 2
RUNS_AT_ONCE = 16
RESTART_EVERY = 10
STOPPED_SHARE = 0.2


class Storm:
    def __init__(self, folder, seed):
        self.folder, self.seed, self.port = folder, seed, free_port()
        self.ledger = Ledger(folder / "ledger.db")
        self.app = App(f"127.0.0.1:{self.port}", folder)
        self.counts = Counter()
        self.faults = []
        self.server_stack = AsyncExitStack()

    async def blow(self, runs, kills):
        """The counts of what happened, and the promises that were broken."""
        self.ledger.create()
        with (
            ModelServer(responder(self.seed, self.ledger), record=False) as model,
            closing(self.app),
        ):
            root = str(Path(__file__).parents[2])
            self.app.env |= model.env | {"CHAOS_LEDGER": str(self.ledger.path), "PYTHONPATH": root}
            async with self.server_stack:
                await self.start_server()
                self.client = await self.app.client()
                self.workers = await asyncio.gather(*(self.start_worker() for _ in range(WORKERS)))
                places = asyncio.Semaphore(RUNS_AT_ONCE)
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self.break_things(runs, kills))
                    for number in range(runs):
                        tasks.create_task(self.see_through(f"r{number}", places))
                for number in range(runs):
                    found = await histories(self.client, f"r{number}")
                    await replay(self.client, found)
                    self.counts["histories replayed"] += len(found)
        events = self.ledger.events()
        self.counts.update(what for what, _, _ in events if what != "read")
        failed = [detail for what, _, detail in events if what == "child failed"]
        return self.counts, [*self.faults, *model.refusals, *failed, *audit(events)]

    async def start_server(self):
        server = embedded_server(port=self.port, database=self.folder / "temporal.db")
        self.server = await self.server_stack.enter_async_context(server)

    async def start_worker(self):
        return await self.app.start(app="tests.chaos.app")

    async def break_things(self, runs, kills):
        """Spread over the runs: each kill waits for its share of them to have started."""
        rng = random.Random(self.seed)
        for kill in range(kills):
            share = (kill + 1) * runs // (kills + 1)
            await eventually(lambda share=share: self.counts["runs started"] >= share, timeout=600)
            await self.progress(rng.randint(5, 25))
            index = rng.randrange(WORKERS)
            self.counts["kills with runs open"] += self.counts["runs done"] < runs
            await self.app.kill(self.workers[index])
            if kill % RESTART_EVERY == 1:
                os.kill(self.server.pid, signal.SIGKILL)
                await self.server_stack.aclose()
                await self.start_server()
                self.counts["server restarts"] += 1
            self.workers[index] = await self.start_worker()

    async def progress(self, events):
        """Until that many more things have happened, or nothing is left to happen for now."""
        target = len(self.ledger.events()) + events
        with suppress(TimeoutError):
            await eventually(lambda: len(self.ledger.events()) >= target, timeout=3)

    async def see_through(self, id, places):
        rng = random.Random(f"{self.seed} {id}")
        async with places:
            run = await persist(lambda: self.client.start("Triage", id, id=id))
            self.counts["runs started"] += 1
            if rng.random() < STOPPED_SHARE:
                await eventually(lambda: self.ledger.has("turn", f"{id}:1"), timeout=600)
                await self.progress(rng.randint(1, 60))
                with suppress(RPCError, Refused):
                    await rng.choice([run.cancel, run.handle.terminate])()
            while not (result := await persist(lambda: self.finish(run))):
                pass
            if (result.status, result.output) != ("done", f"Done: {id}"):
                self.faults.append(f"{id} ended {result.status}: {result.reason or result.output}")
            self.counts["runs done"] += 1

    async def finish(self, run):
        while requests := await run.wait():
            for request in requests:
                with suppress(Refused):
                    await self.answer(run, request)
        try:
            return await run.result()
        except RunFailed as failure:
            if failure.status == "failed":
                self.faults.append(f"{run.id}: {failure}")
            await run.retry()
            self.counts[f"{failure.status} and retried"] += 1

    async def answer(self, run, request):
        label = request.arguments["label"]
        if request.kind == "unknown_outcome":
            self.ledger.write("unknown outcome", label)
            return await run.answer(
                request.id, "happened" if self.ledger.has("refund", label) else "run again"
            )
        verdict = random.Random(f"{self.seed} {label}").choice(["yes", "yes", "less", "no"])
        if verdict == "no":
            self.ledger.write("rejected", label)
            return await run.reject(request.id, "No.")
        edit = {"amount": 40} if verdict == "less" else {}
        self.ledger.write("approved", label, (request.arguments | edit)["amount"])
        return await run.approve(request.id, arguments=edit or None)


async def persist(operation):
    """As a service would: try again while the server or the workers are away."""
    for _ in range(30):
        try:
            return await operation()
        except (RPCError, BatonpassError) as error:
            last = error
    raise last
