"""Calling users' functions, which may be sync or async."""

import asyncio
import contextvars
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

# Threads are made on demand. asyncio's own pool has so few that slow tools would queue.
_THREADS = ThreadPoolExecutor(max_workers=512, thread_name_prefix="batonpass")


async def invoke(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A sync function gets a thread, so that it cannot block the worker."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    call = partial(contextvars.copy_context().run, function, *args, **kwargs)
    result = await asyncio.get_running_loop().run_in_executor(_THREADS, call)
    return await result if inspect.isawaitable(result) else result
