from datetime import date
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from batonpass import Agent, RunFailed, tool
from batonpass.agents.output import OutputType
from batonpass.testing import ScriptedModel, call
from tests.model_server import ModelServer, in_order


class Verdict(BaseModel):
    amount: int = Field(gt=0)
    due: date


class Tree(BaseModel):
    branches: "list[Tree]"


GOOD = '{"amount":5,"due":"2030-01-02"}'
BAD = '{"amount":-5,"due":"2030-01-02"}'
VERDICT = Verdict(amount=5, due=date(2030, 1, 2))


@pytest.mark.parametrize("provider", ["openai-chat", "openai", "anthropic"])
async def test_an_invalid_answer_goes_back_and_the_client_gets_the_type(serve, provider):
    agent = Agent("A", output_type=Verdict)
    with ModelServer(in_order("Five, I think.", BAD, GOOD)) as server:
        async with serve(agent, model=server.model(provider, structured_output=True)) as client:
            run = await client.start(agent, "Decide")
            assert (await run.result()).output == VERDICT
            assert (await client.get(run.id, output_type=Verdict).result()).output == VERDICT
            assert (await client.get(run.id).result()).output == VERDICT.model_dump(mode="json")
    assert server.requests[0].output_schema["required"] == ["amount", "due"]
    assert "amount: Input should be greater than 0" in server.requests[-1].last.text
    assert not server.refusals


async def test_three_invalid_answers_fail_the_run_even_with_calls_between_them(serve):
    @tool
    def think() -> None: ...

    script = [BAD, call("think"), BAD, call("think"), BAD, BAD, GOOD]
    agent = Agent("A", tools=[think], output_type=Verdict)
    async with serve(agent, model=ScriptedModel({"A": script})) as client:
        run = await client.start(agent, "Decide")
        with pytest.raises(RunFailed, match="turn 5: 3 answers did not fit output_type: amount"):
            await run.result()
        await run.retry()
        assert (await run.result()).output == VERDICT


async def test_a_delegates_answer_is_checked_before_its_parent_reads_it(serve):
    judge = Agent("Judge", output_type=Verdict)
    lead = Agent("Lead", subagents=[judge.delegate], output_type=list[Verdict])
    script = [call("Judge", input="Decide"), lambda request: f"[{request.messages[-1].text}]"]
    async with serve(lead, model=ScriptedModel({"Lead": script, "Judge": [BAD, GOOD]})) as client:
        result = await (await client.start(lead, "Go")).result()
    assert result.output == [VERDICT]
    assert Verdict(**result.tasks[0].output) == VERDICT


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (list[int], '{"value": [1]}', [1]),
        (Literal["yes", "no"], '{"value": "no"}', "no"),
        (dict[str, int], '{"value": 1}', {"value": 1}),
        (int, "```json\n7\n```\n", 7),
        (Tree, '{"value": {"branches": [{"branches": []}]}}', {"branches": [{"branches": []}]}),
    ],
)
def test_any_type_is_asked_for_as_an_object(kind, text, value):
    output = OutputType(kind)
    assert (output.schema["type"], output.read(text)) == ("object", value)
