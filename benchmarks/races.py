"""The scenarios in which the contenders do the same work, in turns."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from random import Random
from statistics import mean, median

from temporalio.client import WorkflowFailureError
from temporalio.exceptions import TerminatedError

from benchmarks.contenders import CHAT, FLOOR, OURS, PEERS, TUNED, Contender
from benchmarks.report import Section, Target, figure, size, spread
from benchmarks.rig import Rig, Stopwatch, Worker, finish
from benchmarks.script import cue


@dataclass
class Work:
    agent: str
    prompt: str
    results: int
    runs: int = 1
    at_once: int = 1

    async def do(self, worker: Worker, started: list[str]) -> None:
        async def one_after_another() -> None:
            for _ in remaining:
                handle = await worker.start(self.agent, self.prompt)
                started.append(handle.id)
                await finish(handle, self.results)

        remaining = iter(range(self.runs))
        await asyncio.gather(*(one_after_another() for _ in range(self.at_once)))


def lookups(turns: int, result_bytes: int = 0, runs: int = 1, at_once: int = 1) -> Work:
    return Work("looker", cue("look", turns, result_bytes), turns, runs, at_once)


@dataclass
class Lane:
    """How one contender fared."""

    laps: list[Stopwatch] = field(default_factory=list)
    history: int = 0
    terminated: str | None = None
    """The server's reason."""

    @property
    def seconds(self) -> float:
        return median(lap.seconds for lap in self.laps)

    def cells(self) -> list[str]:
        if self.terminated:
            return ["terminated", size(self.history), "", ""]
        return [
            spread(lap.seconds for lap in self.laps),
            size(self.history),
            figure(mean(lap.worker_cpu for lap in self.laps)),
            figure(mean(lap.server_cpu for lap in self.laps)),
        ]


Lanes = dict[Contender, Lane]


async def one_run(rig: Rig) -> Section:
    work = lookups(rig.size(10, 2))
    lanes = await _race(rig, "single", work, warm_up=work, rounds=(10, 100), per_heat=20)
    targets = _near_floor(lanes, 1.25) + _history_within(lanes, 40_000)
    return _section(f"One run of {work.results} tool turns", lanes, targets)


async def many_runs(rig: Rig) -> Section:
    return await _many_runs(rig, "throughput", "the Responses API", {})


async def many_runs_on_chat(rig: Rig) -> Section:
    return await _many_runs(rig, "throughput-chat", "Chat Completions", CHAT)


async def _many_runs(rig: Rig, name: str, format: str, settings: Mapping[str, str]) -> Section:
    rig = replace(rig, contenders=[each for each in rig.contenders if each.calls_a_model])
    runs = rig.runs or rig.size(100, 3)
    work = lookups(rig.size(5, 2), runs=runs, at_once=(runs + 1) // 2)
    warm_up = lookups(1, runs=work.at_once, at_once=work.at_once)
    lanes = await _race(rig, name, work, warm_up, rounds=(3, 10), settings=settings)
    title = f"{work.runs} runs of {work.results} tool turns, {work.at_once} at once, on {format}"
    return _section(title, lanes, _ahead_of_peers(lanes, 1.7))


async def large_results(rig: Rig) -> Section:
    work = lookups(rig.size(200, 3), 4_000)
    lanes = await _race(rig, "large", work, warm_up=lookups(1, 4_000), rounds=(1, 5))
    targets = _near_floor(lanes, 2) + _history_within(lanes, 3_000_000)
    return _section(f"{work.results} tool turns with 4 kB results", lanes, targets)


async def fan_out(rig: Rig) -> Section:
    children = rig.size(50, 3)
    work = Work("fanner", cue("fan", children), children)
    warm_up = Work("fanner", cue("fan", 3), 3)
    lanes = await _race(rig, "fanout", work, warm_up, rounds=(1, 5))
    section = _section(f"A fan-out to {children} child workflows of one tool turn each", lanes, [])
    section.notes.append("The history is the parent's alone.")
    return section


async def _race(
    rig: Rig,
    name: str,
    work: Work,
    warm_up: Work,
    rounds: tuple[int, int],
    per_heat: int = 1,
    settings: Mapping[str, str] = {},
) -> Lanes:
    """`rounds` has the usual number, and that with `--thorough`."""
    lanes = {contender: Lane() for contender in rig.contenders}
    numbers, dice = rig.rounds(*rounds), Random(0)
    for first in numbers[::per_heat]:
        entered = [contender for contender, lane in lanes.items() if not lane.terminated]
        if not entered:
            break
        async with rig.heat(f"{name}-{first}", *entered, settings=settings) as workers:
            order = list(zip(entered, workers, strict=True))
            for worker in workers:
                await warm_up.do(worker, [])
            for _ in numbers[first : first + per_heat]:
                dice.shuffle(order)  # A lap pays for what the server still owes the one before.
                for contender, worker in order:
                    await _lap(worker, lanes[contender], work)
    return lanes


async def _lap(worker: Worker, lane: Lane, work: Work) -> None:
    started: list[str] = []
    try:
        with Stopwatch(worker) as lap:
            await work.do(worker, started)
        lane.laps.append(lap)
    except WorkflowFailureError as error:
        if not isinstance(error.cause, TerminatedError):
            raise
        lane.terminated = error.cause.message
    lane.history = await worker.history_bytes(started[0])


def _section(title: str, lanes: Lanes, targets: list[Target]) -> Section:
    columns = ["Contender", "Time, s", "History of a run", "Worker CPU, s", "Server CPU, s"]
    rows = [[contender.title, *lane.cells()] for contender, lane in lanes.items()]
    notes = [f"Rounds: {max(len(lane.laps) for lane in lanes.values())}."]
    if _finished(lanes, OURS, TUNED):
        ratio = lanes[OURS].seconds / lanes[TUNED].seconds
        notes.append(f"batonpass takes {ratio:.2f} times the tuned floor's time.")
    notes += [f"{each.title}: {lane.terminated}" for each, lane in lanes.items() if lane.terminated]
    if OURS in lanes and lanes[OURS].terminated:
        targets = [Target("Runs to the end", "terminated", met=False)]
    return Section(title, columns, rows, notes, targets)


def _finished(lanes: Lanes, *contenders: Contender) -> bool:
    return all(each in lanes and not lanes[each].terminated for each in contenders)


def _near_floor(lanes: Lanes, most: float) -> list[Target]:
    if not _finished(lanes, OURS, FLOOR):
        return []
    ratio = lanes[OURS].seconds / lanes[FLOOR].seconds
    return [Target(f"At most {most} times the floor's time", f"{ratio:.2f}", ratio <= most)]


def _ahead_of_peers(lanes: Lanes, least: float) -> list[Target]:
    if not _finished(lanes, OURS, *PEERS):
        return []
    ratio = min(lanes[peer].seconds for peer in PEERS) / lanes[OURS].seconds
    goal = f"At least {least} times the faster peer's throughput"
    return [Target(goal, f"{ratio:.2f}", ratio >= least)]


def _history_within(lanes: Lanes, most: int) -> list[Target]:
    if not _finished(lanes, OURS):
        return []
    history = lanes[OURS].history
    return [Target(f"A history of at most {size(most)}", size(history), history <= most)]
