"""Starts runs and takes each to its end, as a service would: it answers, retries and waits."""

import asyncio
import itertools
import random
from contextlib import asynccontextmanager, suppress

from temporalio.service import RPCError

from batonpass import BatonpassError, File, Refused, RunFailed
from tests.chaos.approver import Approver
from tests.chaos.scripts import begins_with_file, image_for, is_streamed
from tests.chaos.viewer import Viewer
from tests.waiting import eventually

RUNS_AT_ONCE = 24
STOPPED_SHARE = 0.2
CHAT_EVERY = 20
MESSAGES_IN_CHAT = 4


class Runs:
    def __init__(self, client, ledger, seed, patience):
        self.client, self.ledger, self.seed, self.patience = client, ledger, seed, patience
        self.approver = Approver(seed, ledger)
        self.ids, self.closed = [], 0
        self.open = {}
        """Each open run by its label. A chat's is its first, which has the only task."""
        self.use_new_features = False
        self._numbers, self._places = itertools.count(), asyncio.Semaphore(RUNS_AT_ONCE)
        self._added = itertools.count()

    async def add(self, count, tasks):
        """Start seeded runs in the task group, each as soon as there is room for it."""
        for _ in range(count):
            await self._places.acquire()
            is_chat = next(self._added) % CHAT_EVERY == 1 and self.use_new_features
            task = tasks.create_task(self._chat() if is_chat else self._seeded_run())
            task.add_done_callback(lambda _: self._places.release())

    @asynccontextmanager
    async def started(self, tree=None):
        """A new run. If the block gives up on it, the ledger says why."""
        async with self._labelled(tree) as id:
            files = [File(name="photo.png", data=image_for(id))] * begins_with_file(self.seed, id)
            options = {"id": id, "files": files, "stream": is_streamed(self.seed, id)}
            self.open[id] = await persist(lambda: self.client.start("Triage", id, **options))
            self.ids.append(id)
            yield self.open[id]

    @asynccontextmanager
    async def _labelled(self, tree):
        number = next(self._numbers)
        label = f"{'n' if self.use_new_features else 'r'}{number}" + (f"-{tree}" if tree else "")
        self.ledger.write("started", label)
        try:
            async with asyncio.timeout(self.patience):
                yield label
        except* (TimeoutError, RPCError, BatonpassError) as errors:
            cause = str(errors.exceptions[0]) or f"it was still open after {self.patience} s"
            self.ledger.write("failed", label, cause=cause)
        self.open.pop(label, None)
        self.closed += 1

    async def finish(self, run, label=None):
        while not (result := await persist(lambda: self._result_or_retry(run))):
            pass
        self.ledger.write("ended", label or run.id, output=result.output or result.reason)

    async def answer(self, run, request):
        with suppress(Refused):  # It may have been withdrawn, or answered at an earlier try.
            await persist(lambda: self.approver.answer(run, request))

    async def progress(self, entries):
        """Wait until that many more things have happened, or nothing is left to happen for now."""
        target = len(self.ledger.entries()) + entries
        with suppress(TimeoutError):
            await eventually(lambda: len(self.ledger.entries()) >= target, timeout=3)

    async def _seeded_run(self):
        async with self.started() as run, asyncio.TaskGroup() as tasks:
            if is_streamed(self.seed, run.id):
                viewer = Viewer(run, self.ledger, random.Random(f"{self.seed} {run.id} view"))
                tasks.create_task(viewer.watch(lambda: bool(self.ledger.find("ended", run.id))))
            rng = random.Random(f"{self.seed} {run.id} stop")
            if rng.random() < STOPPED_SHARE:
                await eventually(lambda: self.ledger.find("turn", f"{run.id}:1"), timeout=None)
                await self.progress(rng.randint(1, 60))
                self.ledger.write("stopped", run.id)
                with suppress(RPCError, Refused):
                    await rng.choice([run.cancel, run.handle.terminate])()
            await self.finish(run)

    async def _chat(self):
        """Messages that race with each other, with a background task and with the runs' ends."""

        async def say(text):
            self.ledger.write("said", label, text=text)
            options = {"conversation_id": label, "id": text}
            run = await persist(lambda: self.client.say("Triage", text, **options))
            if run.id not in self.ids:
                self.ids.append(run.id)
                self.open.setdefault(label, run)
                tasks.create_task(self.finish(run, label))

        async with self._labelled("chat") as label, asyncio.TaskGroup() as tasks:
            rng = random.Random(f"{self.seed} {label} say")
            for number in range(MESSAGES_IN_CHAT):
                for _ in range(rng.randint(1, 2)):  # A service may not know that it has said it.
                    tasks.create_task(say(f"{label} message {number}"))
                await self.progress(rng.choice([0, 10, 1000]))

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
