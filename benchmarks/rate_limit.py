"""Many runs against a model that refuses the requests which pass its rate limit."""

import asyncio
import json
import math
import re
import time
from collections import deque
from contextlib import closing, suppress
from dataclasses import replace

from benchmarks.contenders import CHAT, OURS
from benchmarks.counters import read_counters
from benchmarks.model import chat
from benchmarks.model.replies import reply_to
from benchmarks.races import lookups
from benchmarks.report import Section, Target, figure
from benchmarks.rig import Rig, Stopwatch

PER_MINUTE, TOOL_TURNS = 600, 2
WINDOWS = {60: "600 in any minute", 1: "10 in any second"}
"""Providers enforce a limit for each minute over the whole minute, or over a part of it."""
REFUSAL_SECONDS = 0.05
"""So that more requests are sent while a refusal is on its way, as over a real network."""
STATED = replace(OURS, worker="-m batonpass.cli worker benchmarks.apps.limited")


class LimitedModel:
    """Chat Completions. A refusal is a 429 with `Retry-After`, and uses none of the allowance."""

    def __init__(self, window: int, reply_seconds: float) -> None:
        self.window, self.reply_seconds = window, reply_seconds
        self.reset()

    def reset(self) -> None:
        self.requests = self.refused = 0
        self._accepted: deque[float] = deque(maxlen=PER_MINUTE * self.window // 60)

    async def converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(EOFError, ConnectionError):
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                [length] = re.findall(rb"content-length: (\d+)", head)
                head, body = await self._answer(await reader.readexactly(int(length)))
                writer.write(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())

    async def _answer(self, request: bytes) -> tuple[str, str]:
        self.requests += 1
        is_full = len(self._accepted) == self._accepted.maxlen
        if is_full and (wait := self._accepted[0] + self.window - time.monotonic()) > 0:
            self.refused += 1
            await asyncio.sleep(REFUSAL_SECONDS)
            head = f"HTTP/1.1 429 Too Many Requests\r\nRetry-After: {math.ceil(wait)}"
            return head, json.dumps({"error": {"code": "rate_limit_exceeded"}})
        self._accepted.append(time.monotonic())
        await asyncio.sleep(self.reply_seconds)
        head = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream"
        return head, "".join(chat.events(reply_to(request, 0)))


async def against_a_limit(rig: Rig) -> Section:
    runs = rig.runs or rig.size(500, 3)
    rows, targets = [], []
    for window, allowed in list(WINDOWS.items())[: 2 if rig.thorough else 1]:
        for contender, stated in ((OURS, "not stated"), (STATED, "stated")):
            model = LimitedModel(window, reply_seconds=rig.size(1, 0))
            server = await asyncio.start_server(model.converse, "127.0.0.1", 0, backlog=4096)
            settings = CHAT | {
                "OPENAI_BASE_URL": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1",
                "BENCH_REQUESTS_PER_MINUTE": str(PER_MINUTE),
            }
            async with server, rig.heat("limit", contender, settings=settings) as [worker]:
                before = await read_counters(worker.metrics_url)
                model.reset()
                with Stopwatch(worker) as watch:
                    await lookups(TOOL_TURNS, runs=runs, at_once=runs).do(worker, [])
                actions = (await read_counters(worker.metrics_url) - before).actions
            share = model.refused / model.requests
            refused = f"{model.refused:,} of {model.requests:,} ({share:.1%})"
            rows.append([allowed, stated, refused, figure(watch.seconds), f"{actions / runs:.1f}"])
            goal = f"All finish, with under 5% refused: {allowed}, {stated}"
            targets.append(Target(goal, f"{share:.1%}", share < 0.05))
    columns = ["The model allows", "The limit is", "Refused", "Time, s", "Billed actions a run"]
    title = f"{runs} runs at once, against a limit of {PER_MINUTE} requests a minute"
    return Section(title, columns, rows, [f"Each run makes {TOOL_TURNS + 1} model calls."], targets)
