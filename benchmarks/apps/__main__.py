"""Serve the app that is named, on a worker with the SDK's default settings."""

import asyncio
import os
import sys
from importlib import import_module

from temporalio.client import Client
from temporalio.worker import Worker


async def main(name: str) -> None:
    app = import_module(f"benchmarks.apps.{name}")
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"], plugins=app.plugins())
    queue = os.environ["BATONPASS_TASK_QUEUE"]
    await Worker(
        client, task_queue=queue, workflows=[app.AgentRun], activities=app.ACTIVITIES
    ).run()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
