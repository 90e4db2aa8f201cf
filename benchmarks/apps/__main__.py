"""Serve the app that is named, on a worker with the SDK's default settings."""

import asyncio
import os
import sys
from importlib import import_module
from typing import Any

from temporalio.client import Client
from temporalio.worker import Worker


async def main(name: str, connection: dict[str, Any], settings: dict[str, Any]) -> None:
    app = import_module(f"benchmarks.apps.{name}")
    address, queue = os.environ["TEMPORAL_ADDRESS"], os.environ["BATONPASS_TASK_QUEUE"]
    client = await Client.connect(address, plugins=app.plugins(), **connection)
    await Worker(
        client, task_queue=queue, workflows=[app.AgentRun], activities=app.ACTIVITIES, **settings
    ).run()


if __name__ == "__main__":
    limit = os.environ.get("BENCH_ACTIVITIES")
    asyncio.run(main(sys.argv[1], {}, {"max_concurrent_activities": int(limit)} if limit else {}))
