"""Calling users' functions, which may be sync or async."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from queue import SimpleQueue
from typing import Any

from batonpass.types.base import explain

# Not a ThreadPoolExecutor, whose threads Python waits for at exit, even one that is stuck.
_calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
_idle = threading.Semaphore(0)


async def invoke(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A sync function gets a thread, so that it cannot block the worker."""
    with exits_as_errors():
        if inspect.iscoroutinefunction(function):
            return await function(*args, **kwargs)
        result = await _on_thread(partial(function, *args, **kwargs))
        return await result if inspect.isawaitable(result) else result


@contextmanager
def exits_as_errors() -> Iterator[None]:
    """Around users' code: asyncio would stop the worker's event loop for these two exceptions."""
    try:
        yield
    except (SystemExit, KeyboardInterrupt) as error:
        raise RuntimeError(explain(error)) from error


def _on_thread(call: Callable[[], Any]) -> asyncio.Future[Any]:
    if not _idle.acquire(blocking=False):
        threading.Thread(target=_work, name="batonpass", daemon=True).start()
    outcome: Future[Any] = Future()
    _calls.put((partial(contextvars.copy_context().run, call), outcome))
    return asyncio.wrap_future(outcome)


def _work() -> None:
    while True:
        _run(*_calls.get())
        _idle.release()


def _run(call: Callable[[], Any], outcome: Future[Any]) -> None:
    if not outcome.set_running_or_notify_cancel():
        return
    try:
        outcome.set_result(call())
    except (StopIteration, GeneratorExit) as error:
        # An asyncio future refuses the first, and the second would close whatever awaits it.
        wrapped = RuntimeError(f"the function raised {type(error).__name__}")
        wrapped.__cause__ = error
        outcome.set_exception(wrapped)
    except BaseException as error:
        outcome.set_exception(error)
