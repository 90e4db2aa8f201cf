"""The pages of one `batonpass serve` process, with many waiting runs and many viewers."""

import asyncio
import os
import random
import re
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import asynccontextmanager
from statistics import median

import httpx
import psutil

from batonpass import Run
from batonpass.types import Request
from batonpass.web.pages.paging import PAGE_SIZE
from benchmarks.contenders import OURS
from benchmarks.report import Section, Target, figure, size, spread
from benchmarks.rig import STARTS_AT_ONCE, Rig, Worker, cpu_seconds, running, until
from benchmarks.solos import suspend

REFRESH_SECONDS = 4
"""As in the pages' script, which waits longer after a slow reply."""
APPROVALS_A_SECOND = 10


async def inbox_and_viewers(rig: Rig) -> Section:
    waiting = rig.runs or rig.size(2_000, 3)
    viewers = min(waiting, rig.size(200, 3))
    rows, runs = [], []
    async with rig.heat("pages", OURS) as [worker], _served(rig, worker) as (http, server):

        async def measure(title: str, work: Awaitable[Sequence[float]]) -> Sequence[float]:
            cpu, times = cpu_seconds(server), await work
            spent, memory = cpu_seconds(server) - cpu, server.memory_info().rss
            rows.append([title, spread(times), figure(spent), size(memory)])
            return times

        async def one_by_one() -> list[float]:
            return [await _inbox(http, waiting) for _ in rig.rounds(11)]

        while missing := min(waiting - len(runs), STARTS_AT_ONCE):
            runs += await asyncio.gather(*(suspend(worker) for _ in range(missing)))
        await until(lambda: http.get("/"), lambda page: _is_full(page, waiting))
        first = median(await measure("The inbox's first page", one_by_one()))
        title = f"A refresh, with {viewers} inboxes open"
        await measure(title, _open_inboxes(http, waiting, viewers, rig.size(5, 1)))
        title = f"From an approval to its run's page, with {viewers} of those open"
        seen = await measure(title, _watch_runs(http, runs[:viewers]))
    targets = [
        Target("The first page takes under 300 ms", f"{figure(first)} ms", first < 300),
        Target(f"{viewers} live viewers see each step in 1 s", spread(seen), max(seen) <= 1000),
    ]
    columns = ["", "Time, ms", "Web process's CPU, s", "Its memory"]
    return Section(f"The pages, with {waiting:,} waiting runs", columns, rows, targets=targets)


@asynccontextmanager
async def _served(
    rig: Rig, worker: Worker
) -> AsyncIterator[tuple[httpx.AsyncClient, psutil.Process]]:
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(rig.scratch),
        "TEMPORAL_ADDRESS": worker.client.temporal.service_client.config.target_host,
        "BATONPASS_STORE": f"sqlite:///{rig.scratch}/store.db",
    }
    command, log = [sys.executable, "-m", "batonpass.cli", "serve", "--port=0"], rig.scratch / "web"
    with (
        log.open("w") as output,
        running(command, env=environment, stdout=output, stderr=subprocess.STDOUT) as process,
    ):

        async def address() -> re.Match[str] | None:
            if process.poll() is not None:
                raise RuntimeError(f"`batonpass serve` stopped: {log.read_text()}")
            return re.search(r"(http://\S+)\n", log.read_text())

        url, limits = (await until(address, bool))[1], httpx.Limits(max_connections=None)
        async with httpx.AsyncClient(
            base_url=url, trust_env=False, timeout=120, limits=limits
        ) as http:
            yield http, psutil.Process(process.pid)


def _is_full(page: httpx.Response, waiting: int) -> bool:
    return page.raise_for_status().text.count('id="request-') == min(waiting, PAGE_SIZE)


async def _inbox(http: httpx.AsyncClient, waiting: int, path: str = "/") -> float:
    began = time.perf_counter()
    if not _is_full(await http.get(path), waiting):
        raise RuntimeError("The inbox's first page is short.")
    return (time.perf_counter() - began) * 1e3


async def _open_inboxes(
    http: httpx.AsyncClient, waiting: int, viewers: int, refreshes: int
) -> list[float]:
    times: list[float] = []

    async def view() -> None:
        pause = random.uniform(0, REFRESH_SECONDS)
        for _ in range(refreshes):
            await asyncio.sleep(pause)
            times.append(took := await _inbox(http, waiting, "/?refresh=True"))
            pause = max(REFRESH_SECONDS, 5 * took / 1e3)

    await asyncio.gather(*(view() for _ in range(viewers)))
    return times


async def _watch_runs(http: httpx.AsyncClient, runs: list[tuple[Run, Request]]) -> list[float]:
    """Every viewer connects, and then the runs are approved one after another."""
    connected = asyncio.Barrier(len(runs))

    async def view(number: int, run: Run, request: Request) -> float:
        async with http.stream("GET", "/run-changes", params={"id": run.id}) as response:
            lines = response.raise_for_status().aiter_lines()
            await anext(line async for line in lines if line.startswith("data:"))
            await connected.wait()
            await asyncio.sleep(number / APPROVALS_A_SECOND)
            began = time.perf_counter()
            await run.approve(request.id)
            await anext(line async for line in lines if "Approved" in line)
            took = time.perf_counter() - began
            await anext(line async for line in lines if line == "event: end")
        return took * 1e3

    return await asyncio.gather(*(view(number, *each) for number, each in enumerate(runs)))
