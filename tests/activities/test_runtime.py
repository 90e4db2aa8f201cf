import gc

import pytest

from batonpass import Agent, Plugin, RunContext, tool
from batonpass.models import OpenAIChat
from batonpass.types.caller import Caller


@pytest.mark.parametrize("owner", ["A", "Z"])
def test_a_name_never_reaches_the_server_and_key_of_another_agents_object(owner, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "shared")
    private = OpenAIChat("m", base_url="http://127.0.0.1:1/v1", api_key="private")
    owning, naming = Agent(owner, model=private), Agent("N", model=private.name)
    runtime = Plugin([owning, naming])._check()
    assert runtime.models(owning, None, None) == [private] != runtime.models(naming, None, None)


def test_a_run_can_name_a_model_object():
    private, bare = OpenAIChat("m", base_url="http://127.0.0.1:1/v1"), Agent("Bare")
    runtime = Plugin([Agent("A", model=private), bare])._check()
    assert runtime.models(bare, private.name, None) == [private]
    assert runtime.models(bare, None, private.name) == [private]


async def test_a_sources_tools_have_the_key_of_its_first_agent_and_are_not_kept():
    class PerTenant:
        async def tools(self, ctx):
            return [tool(lambda: "Paid.", name="pay", description="Pay.")._action]

        async def close(self): ...

    source = PerTenant()
    loaded = Plugin([Agent(name, tools=[source]) for name in "AB"])._check().agents["B"]
    pay = await loaded.action("pay", Caller(agent="B", run_id="r"), RunContext())
    assert loaded.always_key(pay) == f"pay:{pay.identity}:A"

    del pay
    gc.collect()
    assert (len(loaded.owners), len(loaded._source_tool_owners)) == (1, 0)
