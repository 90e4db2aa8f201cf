"""The processes under measurement: a server, a model, and a worker for each contender."""

import asyncio
import os
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import httpx
import psutil
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import WorkflowHandle

from batonpass import Client
from batonpass.types.queues import turns_queue
from batonpass.worker.devserver.server import EmbeddedServer, embedded_server
from benchmarks.contenders import OURS, Contender
from benchmarks.script import cue

T = TypeVar("T")

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
WARM_UP_TURNS, WARM_UP_SECONDS = 3, 120
STARTS_AT_ONCE = 50
"""The rest wait in this process. Among a thousand at once, a start could time out."""


@contextmanager
def running(
    command: Sequence[str | Path], stop: int = signal.SIGKILL, **options: Any
) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, cwd=ROOT, text=True, **options) as process:
        try:
            yield process
        finally:
            process.send_signal(stop)


async def until(look: Callable[[], Awaitable[T]], is_wanted: Callable[[T], object]) -> T:
    async with asyncio.timeout(WARM_UP_SECONDS):
        while not is_wanted(found := await look()):
            await asyncio.sleep(0.02)
    return found


def cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system


@dataclass
class Worker:
    """A contender's worker process, and a client for its task queue."""

    contender: Contender
    process: psutil.Process
    server: psutil.Process
    client: Client
    model_seconds: Path
    """The agent `clocked` adds a line here for each model request."""
    metrics_url: str
    _starting: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(STARTS_AT_ONCE))

    async def start(self, agent: str, prompt: str) -> WorkflowHandle[Any, Any]:
        """As the contender's users would. Only batonpass has a client of its own."""
        async with self._starting:
            if self.contender.worker == OURS.worker:
                run = await self.client.start(agent, prompt)
                return self.client.temporal.get_workflow_handle(run.id)
            return await self.client.temporal.start_workflow(
                "AgentRun",
                {"agent": agent, "input": prompt},
                id=f"run-{uuid.uuid4().hex[:16]}",
                task_queue=self.client.task_queue,
            )

    async def run(self, agent: str, prompt: str, results: int) -> None:
        await finish(await self.start(agent, prompt), results)

    def has_identity(self, identity: str) -> bool:
        return identity.startswith(f"{self.process.pid}@")

    async def polls_for_turns(self) -> bool:
        request = DescribeTaskQueueRequest(
            namespace="default",
            task_queue=TaskQueue(name=turns_queue(self.client.task_queue)),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
        )
        described = await self.client.temporal.workflow_service.describe_task_queue(request)
        return any(self.has_identity(each.identity) for each in described.pollers)

    def memory(self) -> int:
        return self.process.memory_info().rss

    async def history_bytes(self, id: str) -> int:
        """As the server counts them, over every execution of a run that continued as new."""
        total, run_id = 0, None
        while run_id != "":
            handle = self.client.temporal.get_workflow_handle(id, run_id=run_id)
            total += (await handle.describe()).raw_info.history_size_bytes
            first = await anext(handle.fetch_history_events(page_size=1))
            run_id = first.workflow_execution_started_event_attributes.continued_execution_run_id
        return total


async def finish(handle: WorkflowHandle[Any, Any], results: int) -> None:
    """Wait for a run, and fail unless its model was shown this many results."""
    result = await handle.result()
    if not result["output"].endswith(cue("done", results)):
        raise RuntimeError(f"{handle.id} should have counted {results} results, but gave {result}")


@dataclass
class Rig:
    model_url: str
    http: httpx.AsyncClient
    scratch: Path
    contenders: list[Contender]
    smoke: bool
    thorough: bool
    repeats: int | None
    runs: int | None
    profiles: Path | None

    def size(self, full: T, smoke: T) -> T:
        return smoke if self.smoke else full

    def rounds(self, usual: int, thorough: int = 0) -> range:
        full = max(usual, thorough) if self.thorough else usual
        return range(self.repeats or self.size(full, 1))

    async def open_replies(self) -> int:
        """How many replies the model is sending now."""
        return (await self.http.get(f"{self.model_url}/open")).json()

    @asynccontextmanager
    async def team(
        self, name: str, count: int, settings: Mapping[str, str]
    ) -> AsyncIterator[list[Worker]]:
        """Like `heat`, with this many of batonpass's workers on one task queue."""
        shared = {**settings, "BATONPASS_TASK_QUEUE": name}
        async with self.heat(f"{name}-{count}", *[OURS] * count, settings=shared) as workers:
            for worker in workers:  # Another worker may have taken its warm-up.
                await until(worker.polls_for_turns, bool)
            yield workers

    @asynccontextmanager
    async def heat(
        self, name: str, *contenders: Contender, settings: Mapping[str, str] = {}
    ) -> AsyncIterator[list[Worker]]:
        """A new server, with a warm worker for each contender. If one exits, the block fails.

        The dev server slows down as runs pile up in it, which would draw every ratio towards 1.
        """
        async with embedded_server(metrics=True) as server, AsyncExitStack() as stack:
            workers = (self._worker(server, contender, name, settings) for contender in contenders)
            yield [await stack.enter_async_context(worker) for worker in workers]

    @asynccontextmanager
    async def _worker(
        self, server: EmbeddedServer, contender: Contender, heat: str, settings: Mapping[str, str]
    ) -> AsyncIterator[Worker]:
        queue = f"{heat}-{uuid.uuid4().hex[:8]}"
        store = f"sqlite:///{self.scratch}/store.db"
        log, model_seconds = self.scratch / f"{queue}.log", self.scratch / f"{queue}.seconds"
        # Nothing else is inherited, so no key, proxy or exporter of the user's can be picked up.
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.scratch),
            "TEMPORAL_ADDRESS": server.address,
            "OPENAI_BASE_URL": self.model_url,
            "OPENAI_API_KEY": "unused",
            "BATONPASS_TASK_QUEUE": queue,
            "BATONPASS_STORE": store,
            "BENCH_MODEL_SECONDS": str(model_seconds),
            **settings,
            **dict(contender.settings),
        }
        command = [contender.python(), *contender.worker.split()]
        client = await Client.connect(
            server.address,
            task_queue=environment["BATONPASS_TASK_QUEUE"],
            store=store,
            namespace="default",
        )
        with ExitStack() as stack:
            output = stack.enter_context(log.open("w"))
            process = stack.enter_context(
                running(command, env=environment, stdout=output, stderr=output)
            )
            processes = psutil.Process(process.pid), psutil.Process(server.pid)
            worker = Worker(contender, *processes, client, model_seconds, server.metrics_url)
            try:
                async with _while_alive(process):
                    async with asyncio.timeout(WARM_UP_SECONDS):
                        await worker.run("looker", cue("look", WARM_UP_TURNS, 0), WARM_UP_TURNS)
                    if self.profiles and contender is OURS:
                        stack.enter_context(_profiled(process, self.profiles / f"{heat}.txt"))
                    yield worker
            except Exception as error:
                error.add_note(f"The end of {contender.title}'s log:\n{log.read_text()[-3000:]}")
                raise
            finally:
                await client.store.close()


@asynccontextmanager
async def _while_alive(process: subprocess.Popen[str]) -> AsyncIterator[None]:
    """Temporal would wait for ever for a worker that has gone."""

    async def watch() -> None:
        while process.poll() is None:
            await asyncio.sleep(1)
        raise RuntimeError(f"The worker exited with status {process.returncode}.")

    async with asyncio.TaskGroup() as group:
        watching = group.create_task(watch())
        yield
        watching.cancel()


@contextmanager
def _profiled(process: subprocess.Popen[str], file: Path) -> Iterator[None]:
    file.parent.mkdir(parents=True, exist_ok=True)
    command = [BIN / "py-spy", "record", "--nonblocking", "--format=raw", f"--pid={process.pid}"]
    command.append(f"--output={file.absolute()}")
    with running(command, stop=signal.SIGINT, stdout=subprocess.PIPE) as spy:
        if not spy.stdout.readline():
            raise RuntimeError("py-spy could not attach. It needs the right to trace a process.")
        try:
            yield
        finally:
            spy.send_signal(signal.SIGINT)
            spy.communicate()


class Stopwatch:
    """Measures a block: its seconds, and the CPU seconds that each process spent in it."""

    def __init__(self, worker: Worker) -> None:
        self._processes = worker.process, worker.server

    def __enter__(self) -> "Stopwatch":
        self._before = self._now()
        return self

    def __exit__(self, *error: object) -> None:
        spent = (now - before for now, before in zip(self._now(), self._before, strict=True))
        self.seconds, self.worker_cpu, self.server_cpu = spent

    def _now(self) -> list[float]:
        return [time.perf_counter(), *map(cpu_seconds, self._processes)]
