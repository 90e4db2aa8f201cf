"""The Temporal plugin: all that a worker needs to serve agents."""

import asyncio
import ipaddress
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any, Literal
from urllib.parse import urlsplit

from temporalio.client import Client
from temporalio.plugin import SimplePlugin
from temporalio.worker import Worker, WorkerConfig, WorkflowInstance, WorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from batonpass.activities.context.cache import RunCache
from batonpass.activities.limits.accounts import Accounts
from batonpass.activities.mcp.server import MCPServer
from batonpass.activities.prices import Prices
from batonpass.activities.prompts import KeptPrompts
from batonpass.activities.providers import pool
from batonpass.activities.registration import activities, turn_activity
from batonpass.activities.runtime import LoadedAgent, Runtime
from batonpass.agents.agent import Agent
from batonpass.agents.hooks import Hooks
from batonpass.agents.model import Model, ModelFunction
from batonpass.agents.price import Price
from batonpass.agents.rate_limit import RateLimit
from batonpass.signing.keys import signing_keys
from batonpass.store import Store
from batonpass.store.codec import EncryptionCodec
from batonpass.store.converter import data_converter
from batonpass.store.settings import setting
from batonpass.types.errors import ConfigError
from batonpass.worker.attributes import register_attributes
from batonpass.worker.cancelling import Cancelling
from batonpass.worker.instances import WrappingRunner
from batonpass.worker.keyed_attributes import KeyingInstance
from batonpass.worker.late_queries import EvictingInstance
from batonpass.worker.merged_tasks import MarkingInstance
from batonpass.worker.model_checks import check_models
from batonpass.worker.queue_rates import tool_queue_rates, turn_queue_rate
from batonpass.worker.registry import register
from batonpass.worker.scheduling import Scheduling, direct_turns
from batonpass.worker.telemetry.agent_spans import AgentSpans, drain
from batonpass.worker.turn_worker import run_together, turn_worker
from batonpass.worker.ui_metadata import UIMetadata
from batonpass.workflows.run import AgentRun


class Plugin(SimplePlugin):
    """Give it to Temporal's `Client.connect`, and each worker of that client serves the agents.

    Args:
        model: For agents and runs that name none. By default, BATONPASS_MODEL.
        model_override: For every agent, whatever it names.
        rate_limits: By a model's name, how fast it may be called with each key.
        prices: By a model's full name, what it charges. Others have the prices of genai-prices.
        hooks: For every agent. A list always runs, after the agent's own hooks. See `Hooks`.
        resources: Opened with the worker and closed with it. What it yields is `ctx.resources`.
        store: The store's URL. By default, BATONPASS_STORE.
        audit: Whether every request, vote, decision and refused answer is written to the store,
            with the outcome of the call that it allowed. `Client.audit` reads them.
        keep_prompts: Whether the store keeps the text of each distinct set of instructions and
            tools, for `Client.read_prompt`. Their digest is recorded either way.
        max_model_calls: How many model calls the worker makes at once. Other turns wait on the
            server, for any worker that has room.
        heartbeat_timeout: After how many seconds without a heartbeat a worker counts as dead. A
            call sends one each time half of this has passed. By default,
            BATONPASS_HEARTBEAT_TIMEOUT, or else 20.
        deploy_grace: For how many seconds a step whose agent or tool is unknown here is left to
            other workers.
        cache_bytes: The bound on cached transcripts and artifacts.
        max_history_events: The length of history at which a run continues as new.
        error_details: What a model is shown of an exception that a tool raises: its type and
            "message", or only its "type". The message of a `ToolError` is always shown.
    """

    def __init__(
        self,
        agents: Iterable[Agent] = (),
        *,
        model: str | Model | ModelFunction | None = None,
        model_override: str | Model | None = None,
        rate_limits: Mapping[str, RateLimit] | None = None,
        prices: Mapping[str, Price] | None = None,
        hooks: Hooks | Sequence[Hooks] | None = None,
        resources: Callable[[], AbstractAsyncContextManager[Any]] | None = None,
        store: str | None = None,
        audit: bool = False,
        keep_prompts: bool = False,
        max_model_calls: int = 500,
        heartbeat_timeout: float | None = None,
        deploy_grace: float = 5,
        cache_bytes: int = 256 * 2**20,
        max_history_events: int = 4_000,
        error_details: Literal["message", "type"] = "message",
    ) -> None:
        if max_model_calls < 1 or not 20 <= max_history_events <= 20_000:
            raise ConfigError(
                "max_model_calls must be positive, and max_history_events 20 to 20,000."
            )
        if error_details not in ("message", "type"):
            raise ConfigError(f'error_details must be "message" or "type", not {error_details!r}.')
        self.agents = list(agents)
        self.error_details = error_details
        self.model, self.model_override = model, model_override
        self.rate_limits = rate_limits or {}
        self._prices = Prices({} if prices is None else prices)
        self.hooks, self.resources = hooks, resources
        self.store, self.audit, self.keep_prompts = Store(store), audit, keep_prompts
        self.max_model_calls, self.cache_bytes = max_model_calls, cache_bytes
        self.deploy_grace, self.max_history_events = deploy_grace, max_history_events
        self.heartbeat_timeout = _heartbeat_timeout(heartbeat_timeout)
        self._runtime: Runtime | None = None
        self._workers, self._is_open = 0, False
        self._opening = asyncio.Lock()
        self._stack = AsyncExitStack()
        super().__init__(
            "batonpass",
            data_converter=lambda base: data_converter(self.store, *filter(None, [base])),
            interceptors=[AgentSpans(), UIMetadata()],
            workflows=[AgentRun],
            workflow_runner=_pass_through,
        )

    def _check(self) -> Runtime:
        """Raise `ConfigError` for any mistake in the definitions."""
        if self._runtime is None:
            runtime = Runtime(
                agents=register(self.agents, self.hooks),
                store=self.store,
                audit=self.audit,
                kept_prompts=KeptPrompts(self.store) if self.keep_prompts else None,
                cache=RunCache(self.store, self.cache_bytes),
                model_calls=asyncio.Semaphore(self.max_model_calls),
                default_model=self.model or setting("BATONPASS_MODEL") or None,
                model_override=self.model_override,
                deploy_grace=self.deploy_grace,
                max_history_events=self.max_history_events,
                error_details=self.error_details,
                accounts=Accounts(self.rate_limits),
                prices=self._prices,
            )
            check_models(runtime)
            self._tool_rates, self._turn_rate = tool_queue_rates(runtime), turn_queue_rate(runtime)
            if any(map(_has_approvers, runtime.agents.values())):
                signing_keys()
            self._runtime = runtime
        return self._runtime

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        _check_store(config["client"], self.store)
        _check_converter(config["client"])
        config = super().configure_worker(config)
        runner, cancelling = config["unsandboxed_workflow_runner"], Cancelling(self.store)

        def wrap(instance: WorkflowInstance) -> WorkflowInstance:
            if self.store.keys:
                instance = KeyingInstance(instance, self.store.keys)
            return EvictingInstance(MarkingInstance(instance), lambda: cancelling.owner)

        config["unsandboxed_workflow_runner"] = WrappingRunner(runner, wrap)
        check_models(self._check(), config["task_queue"])
        if rate := self._tool_rates.get(config["task_queue"]):
            config["max_task_queue_activities_per_second"] = rate
        config["activities"] = [*config.get("activities", ()), *activities(self._check())]
        scheduling = Scheduling(
            timedelta(seconds=self.heartbeat_timeout),
            self.store.keys,
            self._direct_turns(config),
        )
        config["interceptors"] = [*config.get("interceptors", ()), scheduling, cancelling]
        return config

    def _direct_turns(self, config: WorkerConfig) -> int:
        # A turn that stayed off the turns' queue would escape that queue's rate.
        return 0 if self._turn_rate else direct_turns(config, self.max_model_calls)

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        config = worker.config(active_config=True)
        [cancelling] = (each for each in config["interceptors"] if isinstance(each, Cancelling))
        async with self._opened(worker.client):
            with cancelling.attached(worker):
                if config["no_remote_activities"]:
                    return await next(worker)
                slots = self.max_model_calls - self._direct_turns(config)
                turns = turn_worker(worker, turn_activity(self._check()), slots, self._turn_rate)
                await run_together(worker, next, turns)

    @asynccontextmanager
    async def _opened(self, client: Client) -> AsyncIterator[None]:
        """What must be ready before polling. It is shared by the plugin's workers."""
        self._workers += 1
        try:
            async with self._opening:
                if not self._is_open:
                    await self._open(client)
            yield
        finally:
            self._workers -= 1
            if not self._workers:
                self._is_open = False
                await self._stack.aclose()

    async def _open(self, client: Client) -> None:
        runtime, stack = self._check(), self._stack
        await register_attributes(client)
        stack.push_async_callback(asyncio.to_thread, drain)
        stack.push_async_callback(self.store.close)
        stack.push_async_callback(runtime.drafts.close)
        if not self.store.is_default:
            await self.store.check()
        await stack.enter_async_context(pool())
        sources = {id(s): s for loaded in runtime.agents.values() for s in loaded.sources}
        for source in sources.values():
            stack.push_async_callback(source.close)
        if self.resources:
            runtime.resources = await stack.enter_async_context(self.resources())
        self._is_open = True


def _heartbeat_timeout(seconds: float | None) -> float:
    value = setting("BATONPASS_HEARTBEAT_TIMEOUT") or 20 if seconds is None else seconds
    with suppress(TypeError, ValueError):
        if 2 <= float(value) <= 3600:
            return float(value)
    name = "BATONPASS_HEARTBEAT_TIMEOUT" if seconds is None else "heartbeat_timeout"
    raise ConfigError(f"{name} must be from 2 to 3,600 seconds, not {value!r}.")


def _has_approvers(loaded: LoadedAgent) -> bool:
    servers = (each for each in loaded.sources if isinstance(each, MCPServer))
    own = any(each.has_approvers for each in loaded.actions.values())
    own = own or loaded.agent.budget.approvers is not None
    return own or any(each._approval.approvers for each in servers)


def _check_store(client: Client, store: Store) -> None:
    address = client.service_client.config.target_host
    host = urlsplit(address if "//" in address else f"//{address}").hostname or ""
    try:
        local = ipaddress.ip_address(host).is_loopback
    except ValueError:
        local = host == "localhost"
    if store.is_default and not local:
        raise ConfigError(
            f"The Temporal server at {address} is not on this machine, so other hosts may work on "
            "its runs, and they cannot see the default store. Set BATONPASS_STORE to a database "
            "that they share, or to a sqlite:/// URL if this is the only host."
        )


def _check_converter(client: Client) -> None:
    if not isinstance(client.data_converter.payload_codec, EncryptionCodec):
        raise ConfigError(
            "This worker's client would neither encrypt payloads nor store large ones. Give the "
            "Plugin to Temporal's Client.connect(plugins=[...]) instead of to the Worker."
        )


def _pass_through(runner: WorkflowRunner | None) -> WorkflowRunner:
    """So that users' sandboxed workflows can import `run_agent` without loading us each time."""
    runner = runner or SandboxedWorkflowRunner()
    if isinstance(runner, SandboxedWorkflowRunner):
        return replace(
            runner, restrictions=runner.restrictions.with_passthrough_modules("batonpass")
        )
    return runner
