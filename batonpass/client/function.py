"""An agent as a plain async function, for another framework's list of tools."""

from collections.abc import Awaitable
from typing import Any, Protocol, cast

from batonpass.client.client import Client
from batonpass.client.run import Named
from batonpass.types.artifacts import as_text
from batonpass.types.errors import ConfigError


class AgentFunction(Protocol):
    __name__: str
    __qualname__: str
    schema: dict[str, Any]
    """The JSON Schema of its parameters."""

    def __call__(self, input: str) -> Awaitable[Any]: ...


def agent_function(
    agent: Named, client: Client, options: dict[str, Any], *, wait: bool, text: bool
) -> AgentFunction:
    """A real function, since frameworks read its type hints. The caller names it."""
    if "id" in options:
        raise ConfigError("as_function takes no id: every call would get the first call's answer.")

    async def call(input: str) -> dict[str, Any]:
        run = await client.start(agent.name, input, **options)
        if not wait and (requests := await run.wait()):
            status = await run.status()
            return {
                "agent": status.agent,
                "status": "suspended",
                "output": None,
                "usage": status.usage.model_dump(),
                "run_id": run.id,
                "requests": [request.model_dump(mode="json") for request in requests],
            }
        result = await run.result()
        return {
            "agent": result.last_agent,
            "status": result.status,
            "output": result.output,
            "usage": result.usage.model_dump(),
            "run_id": run.id,
        } | ({"reason": result.reason} if result.status == "incomplete" else {})

    async def call_for_text(input: str) -> str:
        return _in_words(await call(input))

    return cast(AgentFunction, call_for_text if text else call)


def _in_words(reply: dict[str, Any]) -> str:
    """The answer alone. Anything else says what it is, so that it cannot pass for an answer."""
    output = "" if reply["output"] is None else as_text(reply["output"])
    if reply["status"] == "suspended":
        asked = (f"{each['kind']} {each['id']}: {each['prompt']}" for each in reply["requests"])
        return "\n".join([f"Run {reply['run_id']} waits for a person.", *asked])
    if reply["status"] == "incomplete":
        return f"Run {reply['run_id']} is incomplete: {reply['reason']}\n{output}".rstrip()
    return output
