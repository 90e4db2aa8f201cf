"""An agent as a plain async function, for another framework's list of tools."""

from collections.abc import Awaitable
from typing import Any, Protocol, cast

from batonpass.client.client import Client
from batonpass.client.run import Named
from batonpass.types.errors import ConfigError


class AgentFunction(Protocol):
    __name__: str
    schema: dict[str, Any]
    """The JSON Schema of its parameters."""

    def __call__(self, input: str) -> Awaitable[dict[str, Any]]: ...


def agent_function(
    agent: Named,
    client: Client,
    name: str,
    description: str,
    schema: dict[str, Any],
    options: dict[str, Any],
) -> AgentFunction:
    if "id" in options:
        raise ConfigError("as_function takes no id: every call would get the first call's answer.")

    async def call(input: str) -> dict[str, Any]:
        run = await client.start(agent.name, input, **options)
        result = await run.result()
        return {
            "agent": result.last_agent,
            "status": result.status,
            "output": result.output,
            "usage": result.usage.model_dump(),
            "run_id": run.id,
        }

    # Frameworks read a function's own name, docstring and hints, so this is a real one.
    call.__name__ = call.__qualname__ = name
    call.__doc__ = description
    vars(call)["schema"] = schema
    return cast(AgentFunction, call)
