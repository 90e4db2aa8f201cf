"""The second Temporal worker that runs beside each of the plugin's, and takes only model turns.

A worker cannot choose which kind of activity it takes from a task queue. With turns on a queue of
their own, it polls for one only while it has room for a model call. The rest wait on the server,
where they cost nothing, go in order of priority, and are in no tool's way. A few turns stay on the
run's own queue: see `direct_turns` in `scheduling.py`.
"""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any

from temporalio.client import Client
from temporalio.worker import Worker

from batonpass.types.queues import turns_queue

SHARED_OPTIONS = (
    "interceptors",
    "identity",
    "build_id",
    "use_worker_versioning",
    "deployment_config",
    "graceful_shutdown_timeout",
    "max_activities_per_second",
    "max_task_queue_activities_per_second",
    "activity_task_poller_behavior",
    "on_fatal_error",
    "disable_payload_error_limit",
)
HEARTBEAT_THROTTLE = timedelta(milliseconds=200)
"""Our activities space their own heartbeats. The SDK must not hold back an urgent one for long."""


def turn_worker(main: Worker, turn: Callable[..., Any], slots: int, rate: float | None) -> Worker:
    """`rate` is how many turns a second all workers together may start."""
    config: dict[str, Any] = dict(main.config(active_config=True))
    if rate:
        config["max_task_queue_activities_per_second"] = rate
    # The plugins have had their effect on these options, and must not add their activities here.
    without_plugins: dict[str, Any] = {**main.client.config(active_config=True), "plugins": []}
    return Worker(
        Client(**without_plugins),
        task_queue=turns_queue(main.task_queue),
        activities=[turn],
        max_concurrent_activities=slots,
        max_heartbeat_throttle_interval=HEARTBEAT_THROTTLE,
        **{name: config[name] for name in SHARED_OPTIONS if name in config},
    )


async def run_together(
    main: Worker, run_main: Callable[[Worker], Awaitable[None]], turns: Worker
) -> None:
    """Run both. When either is told to stop or fails, both drain, in the same grace period."""

    shut_down_main = main.shutdown

    async def shut_down_both() -> None:
        await asyncio.gather(shut_down_main(), turns.shutdown())

    # The SDK tells a plugin of a shutdown only after the worker has drained, which is too late.
    main.shutdown = shut_down_both  # type: ignore[method-assign]
    both = [asyncio.ensure_future(run_main(main)), asyncio.create_task(turns.run())]
    try:
        await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
    finally:
        # A worker that failed before it began to poll would never finish shutting down.
        stops = zip((shut_down_main, turns.shutdown), both, strict=True)
        await asyncio.gather(*(stop() for stop, running in stops if not running.done()))
        await asyncio.wait(both)
    for running in both:
        running.result()
