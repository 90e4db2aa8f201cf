"""Pytest fixtures. They are sync, so they work with any runner of async tests."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import pytest

from batonpass.agents.agent import Agent
from batonpass.agents.model import Model
from batonpass.client.client import Client
from batonpass.worker.attributes import register_attributes
from batonpass.worker.devserver.server import embedded_server
from batonpass.worker.plugin import Plugin
from batonpass.worker.serving import serving


@pytest.fixture(scope="session")
def temporal_address() -> Iterator[str]:
    """The address of a real Temporal server that lasts for the session."""

    async def start(stack: AsyncExitStack) -> str:
        server = await stack.enter_async_context(embedded_server())
        await register_attributes((await Client.connect(server.address)).temporal)
        return server.address

    stack = AsyncExitStack()
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        try:
            yield runner.run(start(stack))
        finally:
            runner.run(stack.aclose())


@pytest.fixture
def serve(
    temporal_address: str, tmp_path: Path
) -> Callable[..., AbstractAsyncContextManager[Client]]:
    """`async with serve(agent, model=script) as client:` runs a worker for the block.

    `model` overrides every agent's own, and other options are the `Plugin`'s. A test has its own
    task queue and store, so a second block in it is a restart, or a deploy.
    """
    task_queue = f"test-{uuid.uuid4()}"

    @asynccontextmanager
    async def serve(
        *agents: Agent, model: Model | None = None, **options: Any
    ) -> AsyncIterator[Client]:
        options = {"store": f"sqlite:///{tmp_path / 'store.db'}", "model_override": model} | options
        client = await Client.connect(
            temporal_address, task_queue=task_queue, store=options["store"]
        )
        try:
            async with serving(client, Plugin(agents, **options)):
                yield client
        finally:
            await client.store.close()

    return serve
