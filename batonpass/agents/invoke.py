"""Calling users' functions, which may be sync or async."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any

# Not a ThreadPoolExecutor, whose threads Python waits for at exit, even one that is stuck.
_calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
_idle = threading.Semaphore(0)


async def invoke(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A sync function gets a thread, so that it cannot block the worker."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    if not _idle.acquire(blocking=False):
        threading.Thread(target=_serve, name="batonpass", daemon=True).start()
    outcome: Future[Any] = Future()
    _calls.put((partial(contextvars.copy_context().run, function, *args, **kwargs), outcome))
    result = await asyncio.wrap_future(outcome)
    return await result if inspect.isawaitable(result) else result


def _serve() -> None:
    while True:
        _settle(*_calls.get())
        _idle.release()


def _settle(call: Callable[[], Any], outcome: Future[Any]) -> None:
    if not outcome.set_running_or_notify_cancel():
        return
    try:
        outcome.set_result(call())
    except StopIteration as error:
        # As in a coroutine. An asyncio future refuses it, and would never be done.
        wrapped = RuntimeError("the function raised StopIteration")
        wrapped.__cause__ = error
        outcome.set_exception(wrapped)
    except BaseException as error:
        outcome.set_exception(error)
