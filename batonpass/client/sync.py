"""`SyncClient`: the client for code that is not async, such as a Django view or a script.

Its methods are those of `Client` and `Run`, carried out on one background thread's event loop.
Neither that thread nor Temporal's runtime survives a fork, so all is kept by process id. A child
makes its own on first use, and never touches or frees what it inherited.
"""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar

from temporalio.runtime import Runtime, TelemetryConfig

from batonpass.client.client import Client
from batonpass.client.run import Run
from batonpass.types.result import OutputT, Result

if TYPE_CHECKING:
    from batonpass.types.events import Event

P = ParamSpec("P")
R = TypeVar("R")

Async = Callable[Concatenate[Any, P], Coroutine[Any, Any, R]]
Blocking = Callable[Concatenate[Any, P], R]


class _Background:
    def __init__(self) -> None:
        self.runtime = Runtime(telemetry=TelemetryConfig())
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, name="batonpass-client", daemon=True).start()


_locks: dict[int, threading.Lock] = {}
_backgrounds: dict[int, _Background] = {}


def _background() -> _Background:
    pid = os.getpid()
    with _locks.setdefault(pid, threading.Lock()):
        if pid not in _backgrounds:
            _backgrounds[pid] = _Background()
        return _backgrounds[pid]


def _wait(work: Awaitable[R]) -> R:
    """The work sees the caller's context variables, and so its span and its group."""

    async def carry_out() -> R:
        return await work

    future = asyncio.run_coroutine_threadsafe(carry_out(), _background().loop)
    try:
        return future.result()
    finally:
        future.cancel()  # After Ctrl-C, or a timeout that a signal handler raised.


def _blocking(method: Async[P, R]) -> Blocking[P, R]:
    @wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return _wait(method(self._inner(), *args, **kwargs))

    return call


def _giving_run(method: Async[P, Run[Any]]) -> "Blocking[P, SyncRun[Any]]":
    @wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> "SyncRun[Any]":
        return self._outer(_wait(method(self._inner(), *args, **kwargs)))

    return call


class SyncClient:
    """It takes what `Client.connect` does, and connects on first use.

    Make one when your module is imported, and share it among threads and forked processes.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        task_queue: str | None = None,
        store: str | None = None,
        **options: Any,
    ) -> None:
        self._connect = partial(Client.connect, address, task_queue=task_queue, store=store)
        self._options = options
        self._clients: dict[int, Client] = {}

    start = _giving_run(Client.start)
    spawn = _giving_run(Client.spawn)
    resume = _giving_run(Client.resume)
    pending = _blocking(Client.pending)
    list = _blocking(Client.list)
    prune = _blocking(Client.prune)
    has_worker = _blocking(Client.has_worker)

    def get(self, id: str, *, output_type: Any = None) -> "SyncRun[Any]":
        return self._outer(self._inner().get(id, output_type=output_type))

    def _inner(self) -> Client:
        pid = os.getpid()
        if pid not in self._clients:
            options = {"runtime": _background().runtime} | self._options
            self._clients.setdefault(pid, _wait(self._connect(**options)))
        return self._clients[pid]

    def _outer(self, run: Run[R]) -> "SyncRun[R]":
        return SyncRun(self, run)


class SyncRun(Generic[OutputT]):
    def __init__(self, client: SyncClient, run: Run[OutputT]) -> None:
        self.client, self.id, self._run = client, run.id, run

    def __repr__(self) -> str:
        return f"SyncRun({self.id!r})"

    wait = _blocking(Run.wait)
    status = _blocking(Run.status)
    pending = _blocking(Run.pending)
    approve = _blocking(Run.approve)
    reject = _blocking(Run.reject)
    answer = _blocking(Run.answer)
    send = _blocking(Run.send)
    interrupt = _blocking(Run.interrupt)
    close = _blocking(Run.close)
    cancel = _blocking(Run.cancel)
    export = _blocking(Run.export)
    transcript = _blocking(Run.transcript)
    spawn = _giving_run(Run.spawn)
    retry = _giving_run(Run.retry)
    fork = _giving_run(Run.fork)

    def result(self) -> Result[OutputT]:
        return _wait(self._inner().result())

    def children(self) -> "list[SyncRun[Any]]":
        return [self._outer(child) for child in _wait(self._inner().children())]

    def events(self, after: str | None = None) -> "Iterator[Event]":
        stream = self._inner().events(after)
        while event := _wait(anext(stream, None)):
            yield event

    def _inner(self) -> Run[OutputT]:
        run, client = self._run, self.client._inner()
        if run.client is not client:
            run = self._run = Run(client, run.id, run.output_type, run._address)
        return run

    def _outer(self, run: Run[R]) -> "SyncRun[R]":
        return SyncRun(self.client, run)
