"""Listing and answering the requests of one run that has very many."""

from benchmarks.contenders import OURS
from benchmarks.report import Section, Target, figure
from benchmarks.rig import Rig, Stopwatch, Worker
from benchmarks.script import cue

NOISE = 1.25
"""How much dearer one request of many may be than one of few, and count as level."""


async def list_and_answer(rig: Rig) -> Section:
    few, many = rig.size((250, 1_000), (2, 8))
    if rig.runs:
        few, many = max(rig.runs // 4, 2), max(rig.runs, 2)
    rows, totals = [], []
    for count in (few, many):
        async with rig.heat(f"requests-{count}", OURS) as [worker]:
            await _list_and_answer(worker, 2)
            listing, relisting, answering = await _list_and_answer(worker, count)
        totals.append(listing.seconds + relisting.seconds + answering.seconds)
        figures = listing.seconds * 1e3, relisting.seconds * 1e3, answering.seconds
        figures += answering.worker_cpu, answering.server_cpu
        rows.append([f"{count:,}", *map(figure, figures)])
    columns = ["Open requests", "Listing, ms", "Listing after an answer, ms"]
    columns += ["Answering each in turn, s", "Worker CPU, s", "Server CPU, s"]
    note = "One turn makes all the calls. Answering includes running each tool."
    ratio, most = totals[1] / totals[0], many / few * NOISE
    goal = f"{many / few:g} times as many take at most {most:g} times as long"
    target = Target(goal, f"{ratio:.2f}", ratio <= most)
    return Section("Many open requests in one run", columns, rows, [note], [target])


async def _list_and_answer(worker: Worker, count: int) -> tuple[Stopwatch, Stopwatch, Stopwatch]:
    run = await worker.client.start("level0", cue("refunds", count))
    await run.wait()
    with Stopwatch(worker) as listing:
        first, *others = await run.pending()
    await run.approve(first.id)
    # The memo no longer lists them all, so the client replays the run's history.
    with Stopwatch(worker) as relisting:
        left = await run.pending()
    with Stopwatch(worker) as answering:
        for request in others:
            await run.approve(request.id)
        calls = (await run.result()).usage.tool_calls
    if (len(left), calls) != (count - 1, count):
        raise RuntimeError(f"Of {count} calls, {len(left)} were listed again and {calls} ran.")
    return listing, relisting, answering
