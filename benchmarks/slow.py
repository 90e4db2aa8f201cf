"""The scenarios with a model that takes seconds to reply."""

import asyncio
import time
from dataclasses import dataclass
from random import Random
from statistics import mean, median

from benchmarks.contenders import CHAT, OURS, PEERS, Contender, raised, streaming
from benchmarks.counters import Counters, read_counters
from benchmarks.races import Work, lookups
from benchmarks.report import Section, Target, figure, size, spread
from benchmarks.rig import STARTS_AT_ONCE, Rig, Stopwatch, Worker, finish
from benchmarks.script import cue

TOOL_TURNS, WORDS = 2, 240


def slow_prompt(seconds: float, tool_turns: int = TOOL_TURNS, words: int = WORDS) -> str:
    return cue("slow", round(seconds * 1e3), words) + cue("look", tool_turns, 0)


@dataclass
class Lap:
    watch: Stopwatch
    counters: Counters


async def many_runs(rig: Rig) -> Section:
    """Everyone on their defaults, and then the peers with their limits raised."""
    peers = [raised(each) for each in rig.contenders if each in PEERS]
    contenders = [each for each in rig.contenders if each.calls_a_model]
    contenders += [*map(streaming, peers), *(peers if rig.thorough else ())]
    runs, seconds = rig.runs or rig.size(300, 3), rig.size(8, 0.3)
    work = Work("looker", slow_prompt(seconds), TOOL_TURNS, runs, runs)
    laps: dict[Contender, list[Lap]] = {each: [] for each in contenders}
    dice = Random(0)
    for _ in (rounds := rig.rounds(1, thorough=3)):
        for contender in dice.sample(contenders, len(contenders)):
            # A server for each, since its counters do not say whose a request was.
            async with rig.heat("slow", contender, settings=CHAT) as [worker]:
                await lookups(1, runs=5, at_once=5).do(worker, [])
                before = await read_counters(worker.metrics_url)
                with Stopwatch(worker) as watch:
                    await work.do(worker, [])
                laps[contender].append(Lap(watch, await read_counters(worker.metrics_url) - before))

    models_time = seconds * (TOOL_TURNS + 1)
    title = f"{runs} runs at once, at {seconds:g} s for each model call"
    columns = ["Contender", "Time, s", "Requests a run", "Heartbeats among them"]
    columns += ["Billed actions a run", "Worker CPU, s", "Server CPU, s"]
    rows = [[contender.title, *_cells(own, runs)] for contender, own in laps.items()]
    notes = [f"Rounds: {len(rounds)}. The model's own time is {models_time:g} s."]
    if OURS not in laps:
        return Section(title, columns, rows, notes)
    requests = laps[OURS][-1].counters.requests.most_common()
    methods = (f"{count / runs:.1f} `{method}`" for method, count in requests if count > runs / 20)
    notes.append(f"batonpass's requests for each run: {', '.join(methods)}.")
    return Section(title, columns, rows, notes, _targets(laps, runs, models_time))


def _cells(laps: list[Lap], runs: int) -> list[str]:
    return [
        spread(lap.watch.seconds for lap in laps),
        f"{mean(lap.counters.requests.total() for lap in laps) / runs:.1f}",
        f"{mean(lap.counters.heartbeats for lap in laps) / runs:.1f}",
        f"{mean(lap.counters.actions for lap in laps) / runs:.1f}",
        figure(mean(lap.watch.worker_cpu for lap in laps)),
        figure(mean(lap.watch.server_cpu for lap in laps)),
    ]


def _targets(laps: dict[Contender, list[Lap]], runs: int, models_time: float) -> list[Target]:
    times = {each: median(lap.watch.seconds for lap in own) for each, own in laps.items()}
    ours = times.pop(OURS)
    ratio = ours / models_time
    requests = mean(lap.counters.requests.total() for lap in laps[OURS]) / runs
    targets = [
        Target("At most 1.5 times the model's own time", f"{ratio:.2f}", ratio <= 1.5),
        Target("At most 26 requests a run", f"{requests:.1f}", requests <= 26),
    ]
    for peer, theirs in times.items():
        measured = f"{figure(ours)} s against {figure(theirs)} s"
        targets.append(Target(f"Ahead of {peer.title}", measured, ours < theirs))
    return targets


async def streams(rig: Rig) -> Section:
    runs, seconds, words = rig.runs or rig.size(1_000, 3), rig.size(48, 2), 2 * WORDS
    work = Work("looker", slow_prompt(seconds, 0, words), 0, runs, runs)
    settings = CHAT | {"BENCH_MODEL_CALLS": str(2 * runs)}
    most_open = most_memory = 0
    async with rig.heat("streams", OURS, settings=settings) as [worker]:
        with Stopwatch(worker) as watch:
            working = asyncio.create_task(work.do(worker, []))
            while not (await asyncio.wait([working], timeout=0.5))[0]:
                most_open = max(most_open, await rig.open_replies())
                most_memory = max(most_memory, worker.memory())
            working.result()
    columns = ["Streams open at once", "Worker's peak memory", "Time, s", "Worker CPU, s"]
    row = [f"{most_open:,}", size(most_memory), figure(watch.seconds), figure(watch.worker_cpu)]
    note = f"Each run is one answer of {words} words, which takes the model {seconds} s."
    measured = f"{most_open:,} in {size(most_memory)}"
    target = Target("All at once, in under 1 GB", measured, most_open >= runs and most_memory < 1e9)
    return Section(f"{runs:,} streams in one worker", columns, [row], [note], [target])


async def fairness(rig: Rig) -> Section:
    backlog, seconds = rig.runs or rig.size(2_000, 4), rig.size(8, 0.3)
    prompt, remaining = slow_prompt(seconds), iter(range(backlog))

    async def start_the_backlog() -> None:
        for _ in remaining:
            await worker.client.start("looker", prompt, label="batch")

    async def timed(**options: object) -> list[float]:
        # Spread over one model call, since how long a turn waits depends on when others end.
        delays = [seconds * number / 5 for number in range(5)]
        return await asyncio.gather(*(_time_a_run(worker, prompt, d, options) for d in delays))

    async with rig.heat("fairness", OURS, settings=CHAT) as [worker]:
        quiet = await timed(label="chat")
        await asyncio.gather(*(start_the_backlog() for _ in range(STARTS_AT_ONCE)))
        beside, urgent = await asyncio.gather(timed(label="chat"), timed(label="batch", priority=1))
        still_open = await worker.client.temporal.count_workflows("ExecutionStatus = 'Running'")
    rows = [
        ["On a quiet worker", spread(quiet)],
        ["Beside the backlog, with another label", spread(beside)],
        ["Beside the backlog, with its label and `priority=1`", spread(urgent)],
    ]
    note = f"Five runs in each row. When the last had ended, {still_open.count:,} were still open."
    ratio = max(beside) / median(quiet)
    goal = "Another label's slowest run takes at most twice the quiet time"
    title = f"Beside one label's backlog of {backlog:,} runs"
    targets = [Target(goal, f"{ratio:.2f}", ratio <= 2)]
    return Section(title, ["A run", "Time, s"], rows, [note], targets)


async def _time_a_run(worker: Worker, prompt: str, delay: float, options: dict) -> float:
    await asyncio.sleep(delay)
    began = time.perf_counter()
    run = await worker.client.start("looker", prompt, **options)
    await finish(worker.client.temporal.get_workflow_handle(run.id), TOOL_TURNS)
    return time.perf_counter() - began
