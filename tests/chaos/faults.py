"""Each kind of fault, and how often it comes."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from tests.chaos.deployment import HEARTBEAT_TIMEOUT_SECONDS, RUN_WORKERS, TOOL_WORKER, WORKERS
from tests.chaos.resets import reset_a_run
from tests.chaos.runs import persist
from tests.chaos.scripts import SIBLING_REFUNDS, sibling_in
from tests.postgres import make_read_only
from tests.waiting import eventually

LONG_SECONDS = HEARTBEAT_TIMEOUT_SECONDS + 5
"""How long a freeze, a stall or an outage lasts: until Temporal has given up on what is silent."""
MOMENT_SECONDS = 0.5


class Faults:
    def __init__(self, deployment, runs, ledger):
        self.deployment, self.runs, self.ledger = deployment, runs, ledger
        self._not_upgraded = [RUN_WORKERS[0], TOOL_WORKER, *RUN_WORKERS[1:]]

    async def upgrade_worker(self, rng):
        name = self._not_upgraded.pop(0)
        with self._troubling(name):
            await self.deployment.upgrade(name)

    async def kill_worker(self, rng):
        name = rng.choice(RUN_WORKERS)
        with self._troubling(name):
            await self.deployment.kill_and_restart(name)

    async def kill_tool_worker(self, rng):
        with self._troubling(TOOL_WORKER):
            await self.deployment.kill_and_restart(TOOL_WORKER)

    async def kill_server(self, rng):
        with self._troubling(*WORKERS):
            await self.deployment.kill_and_restart_server()

    async def freeze_worker(self, rng):
        async with self._frozen(rng.choice(RUN_WORKERS)):
            await asyncio.sleep(LONG_SECONDS)

    async def freeze_tool_worker(self, rng):
        """Two approved calls reach the frozen worker. It wakes after a "no" and a "run again"."""

        def are_answered():
            find = self.ledger.find
            return find("rejected", f"{run.id}:1:no") and find("run again", f"{run.id}:1:again")

        async with self.runs.started("bank") as run, asyncio.TaskGroup() as tasks:
            await persist(run.wait)
            async with self._frozen(TOOL_WORKER):
                tasks.create_task(self.runs.finish(run))
                # If the worker had no poll open, the calls wait in the queue and nobody is asked.
                with suppress(TimeoutError):
                    await eventually(are_answered, timeout=3 * LONG_SECONDS)
                await self.runs.progress(10)

    async def cut_temporal(self, rng):
        name = rng.choice(RUN_WORKERS)
        with self._troubling(name):
            await self._cut(self.deployment.temporal_proxies[name])

    async def stall_temporal(self, rng):
        name = rng.choice(RUN_WORKERS)
        with self._troubling(name), self.deployment.temporal_proxies[name].stalled():
            await asyncio.sleep(LONG_SECONDS)

    async def cut_store(self, rng):
        async with self._large_results() as have_returned:
            with self.deployment.store_proxy.stalled():
                await have_returned()
                await self._cut(self.deployment.store_proxy)

    async def stall_store(self, rng):
        async with self._large_results() as have_returned:
            with self.deployment.store_proxy.stalled():
                await have_returned()
                await asyncio.sleep(LONG_SECONDS)

    async def stop_store(self, rng):
        async with self._large_results() as have_returned:
            await asyncio.to_thread(self.deployment.postgres.stop)
            try:
                await have_returned()
                await asyncio.sleep(LONG_SECONDS)
            finally:
                await asyncio.to_thread(self.deployment.postgres.start)

    async def fail_over_store(self, rng):
        url = self.deployment.postgres.url
        async with self._large_results() as have_returned:
            await asyncio.to_thread(make_read_only, url, True)
            try:
                await have_returned()
                await asyncio.sleep(LONG_SECONDS)
            finally:
                await asyncio.to_thread(make_read_only, url, False)

    async def reset(self, rng, **which):
        await reset_a_run(self.runs, rng, **which)

    async def slow_tool(self, rng):
        """The tool runs until its sibling has finished, or stands still for half the patience."""
        async with self.runs.started("slow") as run, asyncio.TaskGroup() as tasks:
            tasks.create_task(self.runs.finish(run))
            sibling = sibling_in(run.id)
            with suppress(TimeoutError):
                turns = [("turn", f"{sibling}:{n + 1}") for n in range(SIBLING_REFUNDS + 1)]
                for step in [*turns, ("final answer", sibling)]:
                    await eventually(partial(self.ledger.find, *step), self.runs.patience / 2)
            self.ledger.write("let go", sibling)

    @contextmanager
    def _troubling(self, *workers):
        """Tell the audit that these workers may lose the results of their calls."""
        self.ledger.write("fault began", "", workers=workers)
        try:
            yield
        finally:
            self.ledger.write("fault ended", "", workers=workers)

    @asynccontextmanager
    async def _frozen(self, name):
        """Nothing can stop a call whose worker froze between its last check and the call's start.

        The promises leave that instant out, so the worker hears nothing for a moment beforehand.
        """
        process = self.deployment.processes[name]
        with self._troubling(name):
            with self.deployment.temporal_proxies[name].stalled():
                await asyncio.sleep(MOMENT_SECONDS)
                process.send_signal(signal.SIGSTOP)
            try:
                yield
            finally:
                process.send_signal(signal.SIGCONT)

    async def _cut(self, proxy):
        """A moment's stall first, so that requests and replies are on their way."""
        with proxy.stalled():
            await asyncio.sleep(MOMENT_SECONDS)
            proxy.cut()

    @asynccontextmanager
    async def _large_results(self):
        """Gives a function that lets a run make large results, and waits until its tools return."""

        async def have_returned():
            tasks.create_task(self.runs.finish(run))
            labels = [f"{run.id}:2:{tool}" for tool in ("lookup", "ship")]
            with suppress(TimeoutError):  # Another fault may have hit them.
                await eventually(
                    lambda: all(self.ledger.find("returned", label) for label in labels),
                    timeout=LONG_SECONDS,
                )

        async with self.runs.started("large") as run, asyncio.TaskGroup() as tasks:
            await persist(run.wait)
            yield have_returned


@dataclass(frozen=True)
class Kind:
    cause: Callable
    weight: int
    """Its share of the faults, once each kind has come once."""
    target: str | None = None
    """Faults with the same target come one after another. All others overlap."""
    own_runs: int = 0


def _reset(**which):
    return Kind(partial(Faults.reset, **which), weight=6, own_runs=1)


UPGRADE = "upgrade-worker"
KINDS = {
    UPGRADE: Kind(Faults.upgrade_worker, 0, "workers"),
    "kill-worker": Kind(Faults.kill_worker, 14, "workers"),
    "kill-server": Kind(Faults.kill_server, 3, "workers"),
    "freeze-worker": Kind(Faults.freeze_worker, 6, "workers"),
    "cut-temporal": Kind(Faults.cut_temporal, 8, "workers"),
    "stall-temporal": Kind(Faults.stall_temporal, 5, "workers"),
    "kill-tool-worker": Kind(Faults.kill_tool_worker, 2, "tool worker"),
    "freeze-tool-worker": Kind(Faults.freeze_tool_worker, 7, "tool worker", own_runs=1),
    "cut-store": Kind(Faults.cut_store, 3, "store", own_runs=1),
    "stall-store": Kind(Faults.stall_store, 2, "store", own_runs=1),
    "stop-store": Kind(Faults.stop_store, 3, "store", own_runs=1),
    "fail-over-store": Kind(Faults.fail_over_store, 3, "store", own_runs=1),
    "reset-open-root": _reset(is_open=True, is_root=True),
    "reset-open-child": _reset(is_open=True, is_root=False),
    "reset-finished-root": _reset(is_open=False, is_root=True),
    "reset-finished-child": _reset(is_open=False, is_root=False),
    "slow-tool": Kind(Faults.slow_tool, 6, own_runs=1),
}
