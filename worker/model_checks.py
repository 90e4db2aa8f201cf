"""At start-up, whether the worker can call the models of its agents."""

import inspect
import logging
from collections.abc import Mapping

from batonpass.activities.runtime import Runtime
from batonpass.agents.base_tool import BaseTool
from batonpass.agents.model import Model, ModelFunction, is_model_function
from batonpass.agents.rate_limit import RateLimit
from batonpass.types.errors import ConfigError
from batonpass.worker.price_checks import check_prices

logger = logging.getLogger("batonpass")


def check_models(runtime: Runtime, task_queue: str | None = None) -> None:
    """Raise `ConfigError` for a model that cannot be used, unless the worker may serve only tools.

    A worker may serve only tools if a tool names its task queue. Without `task_queue`, this raises
    only what it would raise for every queue.
    """
    _check_limits(runtime.accounts.limits)
    actions = (action for loaded in runtime.agents.values() for action in loaded.actions.values())
    tool_queues = {each.policy.task_queue for each in actions if isinstance(each, BaseTool)}
    tool_queues.discard(None)
    is_for_tools = task_queue in tool_queues if task_queue else bool(tool_queues)
    try:
        _check_each(runtime)
        check_prices(runtime)
    except ConfigError as error:
        if not is_for_tools:
            raise
        if task_queue:
            logger.warning("The worker on %s can serve tools, but not runs. %s", task_queue, error)
    if task_queue and not is_for_tools and (names := _without_model(runtime)):
        logger.warning(
            "No model is set for %s, so a run that names none will fail. Give the agent a model, "
            "or set BATONPASS_MODEL on the worker.",
            ", ".join(names),
        )
    if task_queue and not is_for_tools and (names := _limited_but_unused(runtime)):
        logger.warning("rate_limits names %s, which no agent has as a model.", ", ".join(names))


def _check_limits(limits: object) -> None:
    if not isinstance(limits, Mapping):
        raise ConfigError("rate_limits must be a dictionary from a model's name to a RateLimit.")
    for name, limit in limits.items():
        if not (isinstance(name, str) and isinstance(limit, RateLimit)):
            raise ConfigError(f"rate_limits takes names and RateLimits, not {name!r}: {limit!r}.")


def _limited_but_unused(runtime: Runtime) -> list[str]:
    """Names that may be misspelt. What a function will return is not known yet."""
    models = [model for _, model in _models(runtime)]
    if any(map(is_model_function, models)):
        return []
    used = {model.name if isinstance(model, Model) else model for model in models}
    return [name for name in runtime.accounts.limits if name not in used]


def _models(runtime: Runtime) -> list[tuple[str, str | Model | ModelFunction]]:
    """Each model that the worker is defined with, after the name of its owner."""
    named = [("the worker's default", runtime.default_model)]
    for agent in (loaded.agent for loaded in runtime.agents.values()):
        named += [(agent.name, each) for each in (agent.model, *agent.fallback_models)]
    if runtime.model_override:
        named = [("the override", runtime.model_override)]
    return [(owner, model) for owner, model in named if model is not None]


def _check_each(runtime: Runtime) -> None:
    for owner, model in _models(runtime):
        try:
            if is_model_function(model) and not runtime.model_override:
                _check_function(model)
            elif not isinstance(model, str | Model):
                raise ConfigError(f"{model!r} is neither PROVIDER:NAME nor a model object.")
            elif check := getattr(runtime.model(model), "check", None):
                check()
        except ConfigError as error:
            raise ConfigError(f"The model of {owner} cannot be used. {error}") from None


def _check_function(function: ModelFunction) -> None:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        raise ConfigError("A model function takes one argument, the run's context.") from None


def _without_model(runtime: Runtime) -> list[str]:
    if runtime.model_override or runtime.default_model:
        return []
    return [name for name, loaded in runtime.agents.items() if not loaded.agent.model]
