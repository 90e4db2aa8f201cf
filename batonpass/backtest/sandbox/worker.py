"""Sets the sandbox up. No other worker or client is told where its server is."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from temporalio.client import Client as TemporalClient
from temporalio.worker import Worker

from batonpass.activities.context.cache import RunCache
from batonpass.activities.limits.accounts import Accounts
from batonpass.activities.prices import Prices
from batonpass.activities.prompts import KeptPrompts
from batonpass.activities.providers import pool
from batonpass.activities.runtime import LoadedAgent, Runtime
from batonpass.agents.hook_chain import HookChain
from batonpass.agents.model import Model
from batonpass.agents.price import Price
from batonpass.backtest.sandbox.activities import TrialActivities
from batonpass.backtest.sandbox.recorded_model import RecordedModel
from batonpass.backtest.sandbox.store import ScratchStore
from batonpass.client.client import Client
from batonpass.store import Store
from batonpass.store.converter import data_converter
from batonpass.store.settings import setting
from batonpass.worker.attributes import register_attributes
from batonpass.worker.devserver.server import embedded_server
from batonpass.worker.model_checks import check_models
from batonpass.worker.plugin import Plugin
from batonpass.worker.registry import register
from batonpass.worker.serving import CONNECTION, SETTINGS
from batonpass.workflows.run import AgentRun

HOOKS = ("before_turn", "before_tool", "after_tool")
"""The hooks that decide what a model is shown. The last two run only for live tools."""


class _OnlyHooks(HookChain):
    def __init__(self, chain: HookChain, names: Collection[str]) -> None:
        self._kept = {name: chain.get(name) for name in names}

    def get(self, name: str) -> Callable[..., Awaitable[Any]] | None:
        return self._kept.get(name)


def load_agents(app: Plugin, hooks: Collection[str]) -> dict[str, LoadedAgent]:
    """The app's agents, with no answerers and no hooks but these."""
    return {
        name: replace(
            loaded,
            agent=replace(loaded.agent, answerer=None),
            hooks=_OnlyHooks(loaded.hooks, hooks),
        )
        for name, loaded in register(app.agents, app.hooks).items()
    }


@asynccontextmanager
async def scratch_store(real: Store) -> AsyncIterator[ScratchStore]:
    with TemporaryDirectory(prefix="batonpass-backtest-") as folder:
        store = ScratchStore(Path(folder), real)
        try:
            yield store
        finally:
            await store.close()


@asynccontextmanager
async def serving_trials(
    app: Plugin,
    agents: dict[str, LoadedAgent],
    model: str | Model | None,
    activities: TrialActivities,
) -> AsyncIterator[Client]:
    """A client of a new server in memory, whose one worker has only these activities."""
    store, prices = activities.store, app._prices
    if isinstance(model, RecordedModel):
        prices = Prices({model.name: Price(input=0, output=0)})
    # Not left to Temporal, since this server knows nothing of the real one's rates.
    limits = {name: replace(each, all_workers=False) for name, each in app.rate_limits.items()}
    runtime = Runtime(
        agents=agents,
        store=store,
        kept_prompts=KeptPrompts(store),
        cache=RunCache(store, app.cache_bytes),
        model_calls=asyncio.Semaphore(app.max_model_calls),
        default_model=app.model or setting("BATONPASS_MODEL") or None,
        model_override=model or app.model_override,
        deploy_grace=0,
        max_history_events=app.max_history_events,
        error_details=app.error_details,
        accounts=Accounts(limits),
        prices=prices,
    )
    check_models(runtime)
    async with AsyncExitStack() as stack:
        server = await stack.enter_async_context(embedded_server())
        # Not our own `connect`, which would bring in the real server's settings and credentials.
        converter = data_converter(store, CONNECTION["data_converter"])
        options: dict[str, Any] = CONNECTION | {"data_converter": converter}
        temporal = await TemporalClient.connect(server.address, **options)
        await register_attributes(temporal)
        await stack.enter_async_context(pool())
        for source in {id(s): s for each in agents.values() for s in each.sources}.values():
            stack.push_async_callback(source.close)
        if app.resources:
            runtime.resources = await stack.enter_async_context(app.resources())
        client = Client(temporal, "backtest", store)
        worker = Worker(
            temporal,
            task_queue=client.task_queue,
            workflows=[AgentRun],
            activities=activities.all(runtime),
            build_id="backtest",  # The default is a digest of every loaded module, which is slow.
            debug_mode=True,  # Reading histories keeps the process busy, which is no deadlock.
            **SETTINGS,
        )
        await stack.enter_async_context(worker)
        yield client
