import inspect
import json

import pytest

from batonpass import Agent, ConfigError
from batonpass.testing import ScriptedModel
from tests.refunds import refunder, refunds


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


async def test_it_can_give_plain_text_and_return_at_a_suspension(serve):
    refund = refunder()
    agent = Agent("A", tools=[refund])
    async with serve(
        agent, Agent("B"), model=ScriptedModel({"A": [refunds(5), "Paid."], "B": ["Hello."]})
    ) as client:
        plain = Agent("B").as_function(client, text=True, wait=False)
        assert (await plain("Hi"), plain.__annotations__["return"]) == ("Hello.", str)
        assert "waits for a person" in await agent.as_function(client, text=True, wait=False)("go")
        reply = json.loads(json.dumps(await agent.as_function(client, wait=False)("go")))
        assert (reply["status"], refund.paid) == ("suspended", [])
        run = client.get(reply["run_id"])
        await run.approve(reply["requests"][0]["id"])
        assert ((await run.result()).output, refund.paid) == ("Paid.", [5])
