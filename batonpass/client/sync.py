"""`SyncClient`: the client for code that is not async, such as a Django view or a script.

Its methods are those of `Client` and `Run`, carried out on one background thread's event loop.
Nothing is started until the first call, because Temporal's runtime does not survive a fork.
"""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine, Iterator
from functools import cache, partial, wraps
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar

from batonpass.client.client import Client
from batonpass.client.run import Run
from batonpass.types.errors import ConfigError
from batonpass.types.result import OutputT, Result

if TYPE_CHECKING:
    from batonpass.types.events import Event

P = ParamSpec("P")
R = TypeVar("R")

Async = Callable[Concatenate[Any, P], Coroutine[Any, Any, R]]
Blocking = Callable[Concatenate[Any, P], R]

_starting = threading.Lock()


@cache
def _background() -> tuple[int, asyncio.AbstractEventLoop]:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="batonpass-client", daemon=True).start()
    return os.getpid(), loop


def _wait(work: Coroutine[Any, Any, R]) -> R:
    """The work sees the caller's context variables, and so its span and its group."""
    with _starting:
        pid, loop = _background()
    if pid != os.getpid():
        # A fresh runtime is no way out: it shares locks with the inherited one, and may hang.
        work.close()
        raise ConfigError(
            "A SyncClient was used before this process was forked, which Temporal's SDK does not "
            "allow. Make the first call after the fork, or start processes with 'spawn'."
        )
    future = asyncio.run_coroutine_threadsafe(work, loop)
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
        return SyncRun(_wait(method(self._inner(), *args, **kwargs)))

    return call


class SyncClient:
    """`Client` for code that is not async. It takes the arguments of `Client.connect`.

    It connects on first use. Make one when your module is imported, and share it among threads.
    A server may fork after that, but not after the first call.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        task_queue: str | None = None,
        store: str | None = None,
        **options: Any,
    ) -> None:
        self._connect = partial(
            Client.connect, address, task_queue=task_queue, store=store, **options
        )
        self._client: Client | None = None

    start = _giving_run(Client.start)
    spawn = _giving_run(Client.spawn)
    say = _giving_run(Client.say)
    resume = _giving_run(Client.resume)
    pending = _blocking(Client.pending)
    list = _blocking(Client.list)
    audit = _blocking(Client.audit)
    usage = _blocking(Client.usage)
    conversation = _blocking(Client.conversation)
    read_file = _blocking(Client.read_file)
    read_prompt = _blocking(Client.read_prompt)
    prune = _blocking(Client.prune)
    has_worker = _blocking(Client.has_worker)

    def get(self, id: str, *, output_type: Any = None) -> "SyncRun[Any]":
        """The run, or the child, with this id. Nothing is looked up until it is used."""
        return SyncRun(self._inner().get(id, output_type=output_type))

    def open_run(self, conversation_id: str) -> "SyncRun[Any] | None":
        """The conversation's run that has not ended, if there is one. It needs no worker."""
        run = _wait(self._inner().open_run(conversation_id))
        return SyncRun(run) if run else None

    def _inner(self) -> Client:
        # Threads that race here each connect, which does no harm.
        self._client = self._client or _wait(self._connect())
        return self._client


class SyncRun(Generic[OutputT]):
    """`Run` for code that is not async. It has the same methods, without `await`."""

    def __init__(self, run: Run[OutputT]) -> None:
        self.id = run.id
        """What `SyncClient.get` takes to give this run again."""
        self._run = run

    def __repr__(self) -> str:
        return f"SyncRun({self.id!r})"

    wait = _blocking(Run.wait)
    status = _blocking(Run.status)
    origin = _blocking(Run.origin)
    pending = _blocking(Run.pending)
    approve = _blocking(Run.approve)
    reject = _blocking(Run.reject)
    answer = _blocking(Run.answer)
    deliver = _blocking(Run.deliver)
    send = _blocking(Run.send)
    interrupt = _blocking(Run.interrupt)
    close = _blocking(Run.close)
    cancel = _blocking(Run.cancel)
    export = _blocking(Run.export)
    transcript = _blocking(Run.transcript)
    artifacts = _blocking(Run.artifacts)
    spawn = _giving_run(Run.spawn)
    retry = _giving_run(Run.retry)
    fork = _giving_run(Run.fork)

    def result(self) -> Result[OutputT]:
        """Block until the end. Raises `RunFailed` if it failed, was cancelled or was terminated."""
        return _wait(self._run.result())

    def children(self) -> "list[SyncRun[Any]]":
        """The agents directly under this one."""
        return [SyncRun(child) for child in _wait(self._run.children())]

    def events(self, after: str | None = None, *, follow: bool = True) -> "Iterator[Event]":
        """What happens in the tree, from its start or from the event whose id is `after`."""
        stream = self._run.events(after, follow=follow)

        async def following() -> "Event | None":
            return await anext(stream, None)

        while event := _wait(following()):
            yield event

    def _inner(self) -> Run[OutputT]:
        return self._run
