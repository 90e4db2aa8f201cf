"""The rate limits that hold across all workers. Each is the rate of one Temporal task queue.

A worker names the rate whenever it polls, and the server hands out that queue's tasks no faster.
"""

from batonpass.activities.limits.limiter import BURST
from batonpass.activities.runtime import Runtime
from batonpass.agents.base_tool import BaseTool
from batonpass.agents.model import Model
from batonpass.agents.rate_limit import RateLimit
from batonpass.types.errors import ConfigError


def tool_queue_rates(runtime: Runtime) -> dict[str, float]:
    """Calls a second, for each task queue whose tools have a limit with `all_workers`."""
    actions = (action for loaded in runtime.agents.values() for action in loaded.actions.values())
    tools = [each for each in actions if isinstance(each, BaseTool)]
    rates = {}
    for tool in tools:
        queue, limit = tool.policy.task_queue, tool.policy.rate_limit
        if not (queue and limit and limit.all_workers):
            continue
        for other in tools:
            if (other.policy.task_queue == queue) != (other.policy.rate_limit is limit):
                raise ConfigError(
                    f"The rate limit of {tool.name} has all_workers, so it is the rate of the "
                    f"task queue {queue}. Give {other.name} both that queue and the same "
                    "RateLimit object, or neither."
                )
        rates[queue] = _per_second(limit)
    return rates


def turn_queue_rate(runtime: Runtime) -> float | None:
    """Turns a second, if a model's limit has `all_workers`."""
    shared = {name: limit for name, limit in runtime.accounts.limits.items() if limit.all_workers}
    for name in shared:
        for agent in (loaded.agent for loaded in runtime.agents.values()):
            model = runtime.model_override or agent.model or runtime.default_model
            if model and (model.name if isinstance(model, Model) else model) != name:
                raise ConfigError(
                    f"The rate limit of {name} has all_workers, so it is the rate of all turns, "
                    f"but {agent.name} does not always use that model. Leave all_workers out, and "
                    "give each worker its share of the limit."
                )
    return min(map(_per_second, shared.values()), default=None)


def _per_second(limit: RateLimit) -> float:
    assert limit.requests_per_minute
    # Like our own limiter, the server lets a second's calls through at once.
    return limit.requests_per_minute / (60 + BURST)
