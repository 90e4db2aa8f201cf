"""At start-up, whether every model that a `max_cost` covers has a price."""

from batonpass.activities.prices import no_price
from batonpass.activities.runtime import Runtime
from batonpass.agents.agent import Agent
from batonpass.agents.model import Model
from batonpass.types.errors import ConfigError
from batonpass.worker.registry import reachable


def check_prices(runtime: Runtime) -> None:
    """Raise `ConfigError` if one has none. A model that a run chooses is checked at its call."""
    agents = (loaded.agent for loaded in runtime.agents.values())
    for capped in (agent for agent in agents if agent.budget.max_cost is not None):
        for agent in reachable([capped]).values():
            for model in _models(runtime, agent):
                if not runtime.prices.look_up(model).result():
                    raise ConfigError(
                        f"The max_cost of {capped.name} covers what {agent.name} spends, "
                        f"but {no_price(model)}"
                    )


def _models(runtime: Runtime, agent: Agent) -> list[Model]:
    own = [agent.model or runtime.default_model, *agent.fallback_models]
    named = [runtime.model_override] if runtime.model_override else own
    return [runtime.model(each) for each in named if isinstance(each, str | Model)]
