"""How long a streamed word takes from the model to a viewer, and how soon an interrupt stops it.

Run as a program, this is the model. Each of its words is the time at which it was sent.
"""

import asyncio
import re
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, closing, suppress
from dataclasses import dataclass
from statistics import median, quantiles

import uvloop

from batonpass import Client
from benchmarks.contenders import OURS
from benchmarks.model import chat
from benchmarks.model.replies import Part, pace
from benchmarks.report import Section, Target, figure, spread
from benchmarks.rig import Rig, Stopwatch, Worker, running
from benchmarks.script import cue
from tests.postgres import running_server

WORDS_A_SECOND = 30
# Another provider than the one with which the worker is warmed up, so that it has its own URL.
OPTIONS = {"model_override": "openrouter:scripted", "stream": True}


@dataclass
class Chats:
    """The viewers are in this process, and the worker is in another."""

    worker: Worker
    client: Client
    seconds: int

    @property
    def prompt(self) -> str:
        return cue("slow", self.seconds * 1000, self.seconds * WORDS_A_SECOND)

    async def delays(self) -> list[float]:
        """Watch one reply, and give the milliseconds that each of its words took."""
        run = await self.client.start("looker", self.prompt, **OPTIONS)
        delays: list[float] = []
        async for event in run.events():
            if event.type == "text_delta":
                now = time.time()
                delays += [(now - float(word)) * 1e3 for word in event.text.split()]
        if len(delays) != self.seconds * WORDS_A_SECOND:
            raise RuntimeError(f"The viewer of {run.id} got {len(delays)} words.")
        return delays

    async def interrupt(self) -> float:
        """The milliseconds from calling `interrupt` until a viewer sees that the reply is cut."""
        run = await self.client.spawn("looker", self.prompt, **OPTIONS)
        async with aclosing(run.events()) as events:
            await anext(each async for each in events if each.type == "text_delta")
            began = time.perf_counter()
            await run.interrupt()
            ended = await anext(each async for each in events if each.type == "turn_ended")
            took = time.perf_counter() - began
        await run.close()
        if not ended.cut:
            raise RuntimeError(f"The reply of {run.id} was not cut.")
        return took * 1e3


@asynccontextmanager
async def _chats(rig: Rig, model_url: str, store: str) -> AsyncIterator[Chats]:
    settings = {"BATONPASS_STORE": store, "OPENROUTER_BASE_URL": model_url}
    async with rig.heat("deltas", OURS, settings=settings) as [worker]:
        address = worker.client.temporal.service_client.config.target_host
        queue = worker.client.task_queue
        client = await Client.connect(address, task_queue=queue, store=store, namespace="default")
        try:
            await Chats(worker, client, 1).delays()
            yield Chats(worker, client, rig.size(10, 3))
        finally:
            await client.store.close()


async def _watch_all(chats: Chats, runs: int) -> list[float]:
    """The figures of one row of the table."""
    cpu_before = time.process_time()
    with Stopwatch(chats.worker) as watch:
        replies = await asyncio.gather(*(chats.delays() for _ in range(runs)))
    viewers_cpu = time.process_time() - cpu_before
    delays = [delay for reply in replies for delay in reply]
    return [median(delays), quantiles(delays, n=20)[-1], watch.worker_cpu, viewers_cpu]


async def to_viewers(rig: Rig) -> Section:
    goals = [(1, 100), (rig.runs or rig.size(200, 3), 250)]
    rows, targets = [], []
    with (
        running([sys.executable, "-m", __name__], stdout=subprocess.PIPE) as model,
        running_server() as postgres,
    ):
        model_url = model.stdout.readline().strip()
        stores = {"SQLite": f"sqlite:///{rig.scratch}/deltas.db", "PostgreSQL": postgres.url}
        for name, store in stores.items():
            async with _chats(rig, model_url, store) as chats:
                for runs, most in goals:
                    middle, *rest = await _watch_all(chats, runs)
                    rows.append([name, str(runs), *map(figure, (middle, *rest))])
                    goal = f"{name}, {runs} at once: a median of at most {most} ms"
                    targets.append(Target(goal, figure(middle), middle <= most))
                stops = [await chats.interrupt() for _ in rig.rounds(10)]
            goal = f"{name}: an interrupt stops the reply within 1,000 ms"
            targets.append(Target(goal, spread(stops), max(stops) <= 1000))
    notes = [f"Each reply takes {chats.seconds} s, at {WORDS_A_SECOND} words a second."]
    columns = ["Store", "Runs, each with a viewer", "Median, ms", "95th percentile, ms"]
    title = "From the model's word to a viewer"
    return Section(title, [*columns, "Worker CPU, s", "Viewers' CPU, s"], rows, notes, targets)


async def _speak(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    opening, word, ending = chat.events([Part(["NOW "])])
    with closing(writer), suppress(EOFError, ConnectionError):
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        [length] = re.findall(rb"content-length: (\d+)", head)
        seconds, words = pace(await reader.readexactly(int(length)))
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n")
        writer.write(b"Connection: close\r\n\r\n" + opening.encode())
        began = time.monotonic()
        for number in range(1, words + 1):
            await asyncio.sleep(began + seconds * number / words - time.monotonic())
            if writer.is_closing():
                return
            writer.write(word.replace("NOW", f"{time.time():.3f}").encode())
        writer.write(ending.encode())


async def _serve() -> None:
    server = await asyncio.start_server(_speak, "127.0.0.1", 0, backlog=4096)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve())
