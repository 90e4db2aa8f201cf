"""How long `batonpass backtest` takes, from the command's start to its report."""

import asyncio
import json
import os
import subprocess
import sys
import time
from statistics import median

from batonpass import Client, Plugin
from batonpass.worker.devserver.server import embedded_server
from batonpass.worker.serving import serving
from benchmarks.apps import backtested
from benchmarks.report import Section, Target, figure, spread
from benchmarks.rig import Rig

RECORDED_AT_ONCE = 25


async def past_runs(rig: Rig) -> Section:
    count, store = rig.runs or rig.size(200, 3), f"sqlite:///{rig.scratch}/backtested.db"
    async with embedded_server() as server:
        client = await Client.connect(server.address, task_queue="backtested", store=store)
        async with serving(client, Plugin([backtested.reader], store=store)):
            ids = await _record(client, count)
        environment = os.environ | {"TEMPORAL_ADDRESS": server.address, "BATONPASS_STORE": store}
        seconds = [await asyncio.to_thread(_backtest, rig, ids, environment) for _ in rig.rounds(1)]
    target = Target("200 runs in under 60 s", f"{figure(median(seconds))} s", median(seconds) < 60)
    columns, row = ["Runs", "Turns each", "Time, s"], [str(count), "5", spread(seconds)]
    return Section("A backtest", columns, [row], targets=[target])


async def _record(client: Client, count: int) -> list[str]:
    places = asyncio.Semaphore(RECORDED_AT_ONCE)

    async def one() -> str:
        async with places:
            run = await client.start("Reader", "Read it")
            await run.result()
            return run.id

    return await asyncio.gather(*(one() for _ in range(count)))


def _backtest(rig: Rig, ids: list[str], environment: dict[str, str]) -> float:
    command = [sys.executable, "-m", "batonpass.cli", "backtest", *ids, "--json"]
    command += ["--app", backtested.__name__, "--report", str(rig.scratch / "backtest.html")]
    began = time.perf_counter()
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    seconds = time.perf_counter() - began
    report = json.loads(done.stdout) if done.returncode == 0 else None
    expected = len(ids), len(ids) * backtested.TURNS
    if not report or (report["verdicts"]["same"], report["usage"]["turns"]) != expected:
        raise RuntimeError(f"Every run should have been the same: {done.stderr[-2000:]}")
    return seconds
