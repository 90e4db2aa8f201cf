"""The scenarios with more than one worker on a task queue."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from temporalio.api.workflow.v1 import PendingActivityInfo

from batonpass import Run, RunFailed
from benchmarks.contenders import CHAT
from benchmarks.races import Work
from benchmarks.report import Section, Target, figure, spread
from benchmarks.rig import Rig, Stopwatch, Worker, until
from benchmarks.slow import TOOL_TURNS, slow_prompt

BACKLOG_CALLS = 16
"""Each worker's `max_model_calls`: so few that the model's time counts, and not the machine's."""
STOPPING_CALLS = 7
"""With under eight, every turn goes through the turns' queue, and so to either worker."""
LONG_CALL = slow_prompt(120, tool_turns=0, words=6_000)


async def backlog(rig: Rig) -> Section:
    runs, seconds = rig.runs or rig.size(80, 3), rig.size(2, 0.3)
    work = Work("looker", slow_prompt(seconds, words=10), TOOL_TURNS, runs, runs)
    settings = CHAT | {"BENCH_MODEL_CALLS": str(BACKLOG_CALLS)}
    times = {}
    for count in (1, 2):
        async with rig.team("backlog", count, settings) as [worker, *_]:
            with Stopwatch(worker) as watch:
                await work.do(worker, [])
        times[count] = watch.seconds
    calls = runs * (TOOL_TURNS + 1)
    rows = [
        [str(count), figure(took), figure(calls * seconds / BACKLOG_CALLS / count)]
        for count, took in times.items()
    ]
    note = f"{calls} model calls of {seconds:g} s, with `max_model_calls={BACKLOG_CALLS}`."
    ratio = times[2] / times[1]
    target = Target("Two workers take about half the time: under 0.6", f"{ratio:.2f}", ratio < 0.6)
    columns = ["Workers", "Time, s", "The least possible, s"]
    return Section(f"A backlog of {runs} runs", columns, rows, [note], [target])


async def stopping(rig: Rig) -> Section:
    rows, slowest, runs = [], 0.0, rig.size(6, 2)
    settings = CHAT | {"BENCH_MODEL_CALLS": str(STOPPING_CALLS)}
    for count in (1, 2):
        async with rig.team("stopping", count, settings) as workers:
            for stop in (_cancel, _interrupt):
                shown, hung_up = await _stop_calls(rig, workers[0], stop, runs)
                rows.append([f"`{stop.__name__[1:]}`", str(count), spread(shown), figure(hung_up)])
                slowest = max(slowest, *shown)
            if count == 2:
                noticed = await _freeze_in_a_call(workers)
    columns = ["Call", "Workers", "Until the run has stopped, s"]
    columns.append("Then until the last model call is dropped, s")
    notes = [
        f"{runs} runs in each row, stopped one after another.",
        f"A worker that froze in a model call was noticed after {figure(noticed)} s.",
    ]
    targets = [
        Target("Every run stops within a second", f"{figure(slowest)} s", slowest <= 1),
        Target("A dead worker is noticed within 30 s", f"{figure(noticed)} s", noticed <= 30),
    ]
    return Section("Stopping a model call", columns, rows, notes, targets)


async def _stop_calls(
    rig: Rig, worker: Worker, stop: Callable[[Run], Awaitable[None]], count: int
) -> tuple[list[float], float]:
    """The seconds that each run took to stop, and then those until the model had no caller."""
    runs = [await worker.client.spawn("looker", LONG_CALL) for _ in range(count)]
    await until(rig.open_replies, lambda replies: replies == count)
    seconds = []
    for run in runs:
        with Stopwatch(worker) as watch:
            await stop(run)
        seconds.append(watch.seconds)
    with Stopwatch(worker) as watch:
        await until(rig.open_replies, lambda replies: replies == 0)
    return seconds, watch.seconds


async def _cancel(run: Run) -> None:
    await run.cancel()
    with suppress(RunFailed):
        raise RuntimeError(f"{run.id} was cancelled, but gave {await run.result()}")


async def _interrupt(run: Run) -> None:
    await run.interrupt()
    await until(run.status, lambda status: status.state == "idle")


async def _freeze_in_a_call(workers: list[Worker]) -> float:
    """The seconds until Temporal gives the call up. To Temporal, a frozen worker is a dead one."""
    run = await workers[0].client.start("looker", LONG_CALL)

    async def turn() -> PendingActivityInfo:
        await asyncio.sleep(0.1)
        pending = (await run.handle.describe()).raw_description.pending_activities
        return pending[0] if pending else PendingActivityInfo()

    started = await until(turn, lambda found: found.HasField("last_started_time"))
    [caller] = (each for each in workers if each.has_identity(started.last_worker_identity))
    caller.process.suspend()
    began = time.perf_counter()
    await until(turn, lambda found: found.attempt > 1)
    return time.perf_counter() - began
