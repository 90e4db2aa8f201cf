import inspect
import json

import pytest

from batonpass import Agent, ConfigError
from batonpass.testing import ScriptedModel


async def test_an_agent_is_a_plain_function_whose_result_names_it_and_its_usage(serve):
    agent = Agent(
        "Weather Expert", description="Forecasts.", instructions=lambda ctx: ctx.metadata["city"]
    )
    model = ScriptedModel({agent.name: [lambda request: f"Rain in {request.instructions}."]})
    async with serve(agent, model=model) as client:
        function = agent.as_function(client, metadata={"city": "Oslo"})
        result = json.loads(json.dumps(await function(input="Tomorrow?")))
        with pytest.raises(ConfigError, match="takes no id"):
            agent.as_function(client, id="one")
    assert (result["agent"], result["output"]) == ("Weather Expert", "Rain in Oslo.")
    assert (result["status"], result["usage"]["turns"]) == ("done", 1)
    assert (function.__name__, function.schema["required"]) == ("Weather_Expert", ["input"])
    assert inspect.iscoroutinefunction(function) and "Forecasts." in function.__doc__
