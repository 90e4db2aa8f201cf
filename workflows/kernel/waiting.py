"""Waiting, in a workflow that never cancels one of its own coroutines."""

import asyncio
from collections.abc import Callable
from typing import Any

from temporalio import workflow


class Halted(Exception):
    """A wait ended early, because the execution is stopping or the agent was interrupted."""


async def wait(
    condition: Callable[[], Any], timeout: float | None = None, summary: str | None = None
) -> None:
    """Wait until the condition is true or the time is up. The caller checks which it was.

    Temporal's cancellation of the workflow raises nothing here, so the run can end in good order.
    """
    try:
        await workflow.wait_condition(condition, timeout=timeout, timeout_summary=summary)
    except TimeoutError:
        pass
    except asyncio.CancelledError:
        if workflow.cancellation_reason() is None:
            raise
        if timeout is None and not condition():
            await wait(condition)
