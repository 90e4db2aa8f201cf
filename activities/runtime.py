"""What every activity on a worker can reach."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, cast
from weakref import WeakKeyDictionary

from batonpass.activities.context.cache import RunCache
from batonpass.activities.limits.accounts import Accounts
from batonpass.activities.limits.tool_limit import ToolLimit
from batonpass.activities.prices import Prices
from batonpass.activities.prompts import KeptPrompts
from batonpass.activities.providers import resolve
from batonpass.activities.streaming.writer import DraftWriter
from batonpass.agents.action import Action, Held
from batonpass.agents.agent import Agent
from batonpass.agents.base_tool import BaseTool, ToolSource
from batonpass.agents.builtin import write_artifact
from batonpass.agents.context import RunContext
from batonpass.agents.delegation import ReturnToDelegator
from batonpass.agents.hook_chain import HookChain
from batonpass.agents.model import Model, ModelFunction, ToolSpec, is_model_function
from batonpass.agents.output import OutputType
from batonpass.agents.rate_limit import RateLimit
from batonpass.agents.team import OwnPlan
from batonpass.store import Store
from batonpass.types.caller import Caller
from batonpass.types.checkpoint import Profile
from batonpass.types.errors import BatonpassError, ConfigError

RETURN = ReturnToDelegator()
REQUEST_HOOKS = ("on_request", "on_vote", "on_reminder", "on_escalation", "on_settled")


class UnknownOnWorker(BatonpassError):
    """This worker does not know an agent or a tool. During a deploy, another may."""


@dataclass
class LoadedAgent:
    """An agent, checked and ready."""

    agent: Agent
    instructions: str | Callable[[RunContext], Any]
    actions: dict[str, Action]
    sources: list[ToolSource]
    owners: dict[int, str]
    """For each tool and source, by `id`: the first agent that lists it."""
    hooks: HookChain
    output: OutputType | None
    _source_tool_owners: WeakKeyDictionary[Action, str] = field(default_factory=WeakKeyDictionary)
    """Weak, because a source may make new tools for every tenant or turn."""

    @cached_property
    def has_binding_approvers(self) -> bool:
        bindings = (each for each in self.actions.values() if not isinstance(each, BaseTool))
        return any(each.has_approvers for each in bindings)

    async def offer(self, caller: Caller, ctx: RunContext) -> dict[str, Action]:
        """All that the agent's model can call, in a stable order, which prompt caches need."""
        actions = dict(self.actions)
        if self._is_on_own_task(caller):
            # Otherwise the planner could plan each of its tasks again, without end.
            del actions[OwnPlan.tool_name]
        for source in self.sources:
            for tool in await source.tools(ctx):
                if actions.setdefault(tool.name, tool) is not tool:
                    raise ConfigError(f"{self.agent.name} has two tools named {tool.name}.")
                self._source_tool_owners[tool] = self.owners[id(source)]
        return actions | {RETURN.name: RETURN} if caller.mode == "bidirectional" else actions

    def specs(self, actions: Mapping[str, Action], ctx: RunContext, held: Held) -> list[ToolSpec]:
        """What the model is shown. It changes with a run's first artifact, and its first file."""
        held = Held(held.artifacts or held.files or write_artifact.name in actions, held.files)
        return [action.spec_for(ctx, held) for action in actions.values()]

    def output_for(self, caller: Caller) -> OutputType | None:
        """A planner's `output_type` is for its final answer, and not for the tasks of its plan."""
        return None if self._is_on_own_task(caller) else self.output

    def _is_on_own_task(self, caller: Caller) -> bool:
        plans_alone = isinstance(self.actions.get(OwnPlan.tool_name), OwnPlan)
        return plans_alone and caller.mode == "delegate" and caller.chain[-1:] == [caller.agent]

    async def action(self, name: str, caller: Caller, ctx: RunContext) -> Action:
        if action := self.actions.get(name) or (await self.offer(caller, ctx)).get(name):
            return action
        raise UnknownOnWorker(f"{self.agent.name} no longer has the tool {name}.")

    def always_key(self, action: Action) -> str:
        """What an "always" decision covers. Runs store these keys, so the form cannot change."""
        owner = self._source_tool_owners.get(action) or self.owners.get(id(action), self.agent.name)
        return f"{action.name}:{action.identity}:{owner}"

    @property
    def streams(self) -> bool:
        """Whether viewers may see its text before an `after_turn` hook has."""
        wanted = self.agent.stream
        return self.hook("after_turn") is None if wanted is None else wanted

    def hook(self, name: str) -> Callable[..., Awaitable[Any]] | None:
        return self.hooks.get(name)

    async def fire(self, name: str, *arguments: Any) -> Any:
        return await hook(*arguments) if (hook := self.hook(name)) else None


@dataclass
class Runtime:
    """One worker's agents, store, caches and settings."""

    agents: dict[str, LoadedAgent]
    store: Store
    cache: RunCache
    model_calls: asyncio.Semaphore
    default_model: str | Model | ModelFunction | None
    model_override: str | Model | None
    deploy_grace: float
    max_history_events: int
    resources: Any = None
    audit: bool = False
    kept_prompts: KeptPrompts | None = None
    error_details: Literal["message", "type"] = "message"
    """How much of a tool's exception a model is shown."""
    accounts: Accounts = field(default_factory=lambda: Accounts({}))
    prices: Prices = field(default_factory=lambda: Prices({}))
    _tool_limits: dict[RateLimit, ToolLimit] = field(default_factory=dict)
    _by_name: dict[str, Model] = field(default_factory=dict)
    _objects: dict[str, Model] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.drafts = DraftWriter(self.store)

    def agent(self, name: str) -> LoadedAgent:
        if loaded := self.agents.get(name):
            return loaded
        raise UnknownOnWorker(
            f"There is no agent named {name!r}. The agents are: {', '.join(self.agents)}."
        )

    def admit(self, name: str | None) -> None:
        if name is not None and not self.agent(name).agent.startable:
            raise ConfigError(f"{name} cannot be started directly; only another agent can use it.")

    def model(self, model: str | Model) -> Model:
        """The model that an agent or the worker is defined with.

        Here a name never stands for another agent's model object, which has its own URL and key.
        """
        if not isinstance(model, str):
            self._objects.setdefault(model.name, model)
            return model
        if model not in self._by_name:
            self._by_name[model] = resolve(model)
        return self._by_name[model]

    def models(
        self, agent: Agent, of_run: str | None, override: str | None
    ) -> list[Model | ModelFunction]:
        """The model to call, then its fallbacks. Any of them may be a function of the context."""
        if forced := self.model_override or self._named_by_run(override):
            return [self.model(forced)]
        if first := agent.model or self._named_by_run(of_run) or self.default_model:
            return [
                each if is_model_function(each) else self.model(cast(str | Model, each))
                for each in (first, *agent.fallback_models)
            ]
        raise ConfigError(
            f"{agent.name} has no model. Give it one, start the run with one, "
            "or set BATONPASS_MODEL on the worker."
        )

    def _named_by_run(self, name: str | None) -> str | Model | None:
        """A run's input cannot hold a model object, so it may name one."""
        return name and (self._by_name.get(name) or self._objects.get(name, name))

    def tool_limit(self, limit: RateLimit) -> ToolLimit:
        if limit not in self._tool_limits:
            self._tool_limits[limit] = ToolLimit(limit)
        return self._tool_limits[limit]

    def profile(self, loaded: LoadedAgent) -> Profile:
        agent = loaded.agent
        return Profile(
            budget=agent.budget,
            one_by_one=not agent.model_settings.parallel_tool_calls,
            max_result_chars=agent.max_result_chars,
            has_answerer=agent.answerer is not None,
            on_close=loaded.hook("on_close") is not None,
            on_request=any(map(loaded.hook, REQUEST_HOOKS)),
            binding_approvers=loaded.has_binding_approvers,
            audit=self.audit,
            private=self.store.keys is not None,
            max_history_events=self.max_history_events,
        )

    def context(self, caller: Caller) -> RunContext:
        return RunContext(
            agent=caller.agent,
            run_id=caller.run_id,
            root_id=caller.root_id or caller.run_id,
            task_id=caller.task_id,
            path=(*caller.chain, caller.agent),
            metadata=caller.metadata,
            user=caller.user,
            conversation_id=caller.conversation_id,
            resources=self.resources,
            _store=self.store,
        )
