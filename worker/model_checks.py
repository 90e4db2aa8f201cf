"""At start-up, whether the worker can call the models of its agents."""

import logging

from batonpass.activities.runtime import Runtime
from batonpass.agents.base_tool import BaseTool
from batonpass.agents.model import Model
from batonpass.types.errors import ConfigError

logger = logging.getLogger("batonpass")


def check_models(runtime: Runtime, task_queue: str | None = None) -> None:
    """Raise `ConfigError` for a model that cannot be used, unless the worker may serve only tools.

    A worker may serve only tools if a tool names its task queue. Without `task_queue`, this raises
    only what it would raise for every queue.
    """
    actions = (action for loaded in runtime.agents.values() for action in loaded.actions.values())
    tool_queues = {each.policy.task_queue for each in actions if isinstance(each, BaseTool)}
    tool_queues.discard(None)
    is_for_tools = task_queue in tool_queues if task_queue else bool(tool_queues)
    try:
        _check_each(runtime)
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


def _check_each(runtime: Runtime) -> None:
    named = [("the worker's default", runtime.default_model)]
    for agent in (loaded.agent for loaded in runtime.agents.values()):
        named += [(agent.name, each) for each in (agent.model, *agent.fallback_models)]
    if runtime.model_override:
        named = [("the override", runtime.model_override)]
    for owner, model in named:
        try:
            if model is not None and not isinstance(model, str | Model):
                raise ConfigError(f"{model!r} is neither PROVIDER:NAME nor a model object.")
            if model is not None and (check := getattr(runtime.model(model), "check", None)):
                check()
        except ConfigError as error:
            raise ConfigError(f"The model of {owner} cannot be used. {error}") from None


def _without_model(runtime: Runtime) -> list[str]:
    if runtime.model_override or runtime.default_model:
        return []
    return [name for name, loaded in runtime.agents.items() if not loaded.agent.model]
