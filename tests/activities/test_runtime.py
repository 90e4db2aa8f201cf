import pytest

from batonpass import Agent, Plugin
from batonpass.models import OpenAIChat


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
