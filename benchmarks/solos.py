"""The scenarios that measure batonpass alone."""

import asyncio
import subprocess
import time
from statistics import median

from batonpass import Run
from batonpass.types import Request
from benchmarks.contenders import OURS
from benchmarks.report import Section, Target, figure, size, spread
from benchmarks.rig import BIN, Rig, Stopwatch, Worker, cpu_seconds
from benchmarks.script import cue, last_cue

NOISE = 1.25
"""How much dearer a turn of the longest run may be than one of the shortest, and count as level."""
STARTED_AT_ONCE = 25


async def answers(rig: Rig) -> Section:
    rows = []
    async with rig.heat("answer", OURS) as [worker]:
        await _approve(*await suspend(worker, depth=1))
        for depth in (0, 1, 3):
            with Stopwatch(worker) as watch:
                delays = [await _approve(*await suspend(worker, depth)) for _ in rig.rounds(11)]
            milliseconds = spread(delay * 1e3 for delay in delays)
            rows.append([str(depth), milliseconds, figure(watch.worker_cpu / len(delays))])
    columns = ["Levels below the root", "Time, ms", "Worker CPU for the whole run, s"]
    return Section("From an answer to its tool starting", columns, rows)


async def length(rig: Rig) -> Section:
    rows, rests = [], []
    lengths = [(100, 3), (1_000, 1), (5_000, 1)] if rig.thorough else [(100, 1), (1_000, 1)]
    for turns, rounds in rig.size(lengths, [(2, 1), (5, 1)]):
        async with rig.heat(f"length-{turns}", OURS) as [worker]:
            memory = [worker.memory()]
            sampling = asyncio.create_task(_sample_memory(worker, memory))
            with Stopwatch(worker) as watch:
                for _ in range(rounds):
                    await worker.run("clocked", cue("look", turns, 0), turns)
            sampling.cancel()
            peak = max(*memory, worker.memory())
        in_model = sum(map(float, worker.model_seconds.read_text().split()))
        each = 1e3 / (turns * rounds)
        rests.append((watch.seconds - in_model) * each)
        figures = watch.seconds / rounds, in_model * each, rests[-1], watch.worker_cpu * each
        rows.append([f"{turns:,}", *map(figure, figures), size(peak)])
    columns = ["Tool turns", "Time, s", "Model request, ms a turn", "The rest, ms a turn"]
    columns += ["Worker CPU, ms a turn", "Worker's peak memory"]
    note = "The model request covers building it from the whole transcript, sending and reading."
    growth = rests[-1] / rests[0]
    goal = f"The rest of a turn stays level: at most {NOISE} times, from first row to last"
    return Section(
        "Long runs", columns, rows, [note], [Target(goal, f"{growth:.2f}", growth <= NOISE)]
    )


async def waiting(rig: Rig) -> Section:
    counts = rig.size([0, 500, 1_000, 1_500, 2_000], [0, 2, 4])
    rows, memory, suspended = [], [], []
    async with rig.heat("waiting", OURS) as [worker]:
        await _approve(*await suspend(worker))
        for count in counts:
            while missing := min(count - len(suspended), STARTED_AT_ONCE):
                suspended += await asyncio.gather(*(suspend(worker) for _ in range(missing)))
            memory.append(worker.memory())
            pages = [await _first_page(worker, count) * 1e3 for _ in rig.rounds(7)]
            cpu = figure(cpu_seconds(worker.process))
            rows.append([f"{count:,}", size(memory[-1]), cpu, spread(pages)])
        # The oldest has left the worker's cache, and must go on all the same.
        await _approve(*suspended[0])
    columns = ["Suspended runs", "Worker's memory", "Worker CPU so far, s"]
    columns.append("First page of `client.pending()`, ms")
    first, last = memory[1] - memory[0], memory[-1] - memory[-2]
    goal = f"Memory is bounded: the last {counts[1]} runs add under a quarter of what the first did"
    target = Target(goal, f"{size(last)} against {size(first)}", last < first / 4)
    return Section("Suspended runs", columns, rows, targets=[target])


async def start_up(rig: Rig) -> Section:
    def once() -> float:
        began = time.perf_counter()
        subprocess.run([BIN / "batonpass", "--help"], stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - began

    once()
    seconds = [once() for _ in rig.rounds(11)]
    target = Target("At most 0.3 s", f"{figure(median(seconds))} s", median(seconds) <= 0.3)
    rows = [["`batonpass --help`", spread(seconds)]]
    return Section("The command line's start", ["Command", "Time, s"], rows, targets=[target])


async def suspend(worker: Worker, depth: int = 0) -> tuple[Run, Request]:
    run = await worker.client.start(f"level{depth}", cue("refund", depth))
    [request] = await run.wait()
    if len(request.position) != depth:
        raise RuntimeError(f"{run.id} should have asked at depth {depth}, not at {request.path}")
    return run, request


async def _approve(run: Run, request: Request) -> float:
    """The seconds from calling `approve` to the first line of the tool."""
    asked = time.time_ns()
    await run.approve(request.id)
    result = await run.result()
    _, [began] = last_cue(result.output.encode())
    if not asked < began < time.time_ns():
        raise RuntimeError(f"The tool of {run.id} did not run once, after its approval: {result}")
    return (began - asked) / 1e9


async def _first_page(worker: Worker, waiting: int, limit: int = 50) -> float:
    """The seconds that a full page takes. The index lags, so a short one is asked for again."""
    async with asyncio.timeout(60):
        while True:
            began = time.perf_counter()
            if len(await worker.client.pending(limit=limit)) == min(waiting, limit):
                return time.perf_counter() - began
            await asyncio.sleep(0.2)


async def _sample_memory(worker: Worker, samples: list[int]) -> None:
    while True:
        await asyncio.sleep(0.2)
        samples.append(worker.memory())
