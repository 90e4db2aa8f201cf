"""Which agents a worker serves. Every mistake in their definitions is found here, at start-up."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from batonpass.activities.runtime import RETURN, LoadedAgent
from batonpass.agents.action import Action
from batonpass.agents.agent import Agent
from batonpass.agents.background import CancelTask, LookAtTask
from batonpass.agents.base_tool import ToolSource
from batonpass.agents.bindings import Binding
from batonpass.agents.delegation import Bidirectional, Delegate, Handoff
from batonpass.agents.hook_chain import HookChain, HooksOption
from batonpass.agents.model import ModelSettings
from batonpass.agents.names import with_digest
from batonpass.agents.output import OutputType
from batonpass.agents.team import GiveTask, OwnPlan, Plan
from batonpass.agents.tool import Tool
from batonpass.types.base import explain
from batonpass.types.budget import Budget
from batonpass.types.errors import ConfigError
from batonpass.worker.prompt_file import read_prompt


def reachable(agents: Iterable[Agent]) -> dict[str, Agent]:
    """These agents and all that they refer to, by name."""
    found: dict[str, Agent] = {}
    queue = list(agents)
    for agent in queue:
        if not isinstance(agent, Agent):
            raise ConfigError(f"{agent!r} is not an Agent.")
        if agent.name not in found:
            found[agent.name] = agent
            queue += (binding.agent for binding in (*bindings(agent), *members(agent).values()))
        elif found[agent.name] is not agent:
            raise ConfigError(f"Two agents are named {agent.name!r}. Rename one of them.")
    return found


def bindings(agent: Agent) -> Iterator[Binding]:
    for each in agent.subagents:
        if not isinstance(each, Agent | Binding):
            raise ConfigError(f"The subagents of {agent.name} include {each!r}, which is no agent.")
        yield from (each.handoff, each.delegate) if isinstance(each, Agent) else (each,)


def members(agent: Agent) -> dict[str, Binding]:
    team: dict[str, Binding] = {}
    for each in agent.team:
        binding = each.delegate if isinstance(each, Agent) else each
        if not isinstance(binding, Binding) or binding.kind != "delegate":
            raise ConfigError(f"The team of {agent.name} takes only agents and their `.delegate`.")
        if team.setdefault(binding.agent.name, binding).agent is not binding.agent:
            raise ConfigError(f"Two agents are named {binding.agent.name!r}. Rename one of them.")
    return team


def register(agents: Iterable[Agent], hooks: HooksOption) -> dict[str, LoadedAgent]:
    found = dict(sorted(reachable(agents).items()))
    owners: dict[int, str] = {}
    for agent in found.values():
        _check_settings(agent)
        for each in agent.tools:
            owners.setdefault(id(each._action if isinstance(each, Tool) else each), agent.name)
    return {
        name: LoadedAgent(
            agent=agent,
            instructions=read_prompt(agent.instructions, name)
            if isinstance(agent.instructions, Path)
            else agent.instructions,
            actions=_actions(agent),
            sources=[each for each in agent.tools if isinstance(each, ToolSource)],
            owners=owners,
            hooks=HookChain(name, agent.hooks, hooks),
            output=_output(agent),
        )
        for name, agent in found.items()
    }


def _check_settings(agent: Agent) -> None:
    kinds = {"budget": Budget, "model_settings": ModelSettings}
    for name, kind in kinds.items():
        if not isinstance(getattr(agent, name), kind):
            raise ConfigError(f"{name} of {agent.name} cannot be {getattr(agent, name)!r}.")
    if not (isinstance(agent.instructions, str | Path) or callable(agent.instructions)):
        raise ConfigError(f"The instructions of {agent.name} must be text, a Path or a function.")
    if not 1 <= agent.model_settings.max_attempts <= 30:
        raise ConfigError(f"max_attempts of {agent.name} must be between 1 and 30.")
    for each in agent.tools:
        if not isinstance(each, Tool | ToolSource):
            name = getattr(each, "__name__", repr(each))
            remedy = "Put it in subagents." if isinstance(each, Agent | Binding) else "Use @tool."
            raise ConfigError(
                f"The tools of {agent.name} include {name}, which is no tool. {remedy}"
            )


def _output(agent: Agent) -> OutputType | None:
    try:
        return None if agent.output_type in (None, str) else OutputType(agent.output_type)
    except Exception as error:
        raise ConfigError(f"output_type of {agent.name} has no schema: {explain(error)}") from None


def _actions(agent: Agent) -> dict[str, Action]:
    bound, team = _named_apart(list(bindings(agent))), members(agent)
    kinds = {(each.agent.name, each.kind) for each in bound}
    for name, kind in kinds:
        if kind == "handoff" and (name, "bidirectional") in kinds:
            raise ConfigError(f"{agent.name} binds {name} as both handoff and bidirectional.")
    # A finished task may go on to any of these agents. For one that is bound in several ways, the
    # last of this order is used, since a bidirectional executor can ask back.
    by_preference = sorted(
        bound, key=lambda each: ("handoff", "delegate", "bidirectional").index(each.kind)
    )
    siblings = team | {each.agent.name: each for each in by_preference}

    actions: list[Action] = [each._action for each in agent.tools if isinstance(each, Tool)]
    for each in bound:
        if each.kind == "bidirectional":
            actions.append(Bidirectional(each, siblings))
        else:
            actions.append(Handoff(each) if each.kind == "handoff" else Delegate(each))
    actions += [GiveTask(team)] if team else []
    actions += [Plan(team) if team else OwnPlan(agent.delegate)] if agent.planner else []
    if any(each.background for each in (*bound, *team.values())):
        actions += [LookAtTask(), CancelTask()]

    named: dict[str, Action] = {RETURN.name: RETURN}
    for action in actions:
        if action.name in named:
            raise ConfigError(
                f"{agent.name} has two tools named {action.name}: {_origin(named[action.name])} "
                f"and {_origin(action)}. Rename one, with name= or tool_name=."
            )
        named[action.name] = action
    del named[RETURN.name]
    return named


def _named_apart(bound: list[Binding]) -> list[Binding]:
    """Names that differ only outside ASCII give one tool name, so each of those gains a digest."""
    uses = Counter(each._name for each in bound)
    return [
        replace(each, tool_name=with_digest(each._name, each.agent.name))
        if uses[each._name] > 1 and not each.tool_name and not each.agent.name.isascii()
        else each
        for each in bound
    ]


def _origin(action: Action) -> str:
    return action.identity or "the built-in one"
