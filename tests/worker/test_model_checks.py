import pytest

from batonpass import Agent, ConfigError, Plugin, tool
from batonpass.testing import ScriptedModel
from batonpass.worker.model_checks import check_models

APP = """
    from batonpass import Agent, tool

    @tool(task_queue="{queue}")
    def render() -> str:
        return "Rendered."

    artist = Agent("Artist", model="openai:gpt", tools=[render])
"""


async def test_a_worker_that_serves_only_tools_needs_no_key_and_any_other_does(app, cli):
    queue = f"{app.env['BATONPASS_TASK_QUEUE']}-gpu"
    app.write(APP.format(queue=queue))
    worker = await app.start("--task-queue", queue)
    assert "can serve tools, but not runs" in app.output(worker)
    refused = await cli("worker", "app.py")
    assert refused.returncode != 0 and "OPENAI_API_KEY" in refused.stderr


def test_an_agent_with_no_model_is_reported_but_not_on_a_queue_for_tools(caplog):
    render = tool(name="render", task_queue="gpu")(lambda: None)
    agents = [Agent("Bare", tools=[render]), Agent("Set", model=ScriptedModel({}))]
    check_models(Plugin(agents)._check(), "gpu")
    check_models(Plugin(agents, model=ScriptedModel({}))._check(), "main")
    assert caplog.messages == []
    check_models(Plugin(agents)._check(), "main")
    assert caplog.messages[0].startswith("No model is set for Bare, so")


def test_an_unknown_value_of_error_details_is_refused():
    with pytest.raises(ConfigError, match="error_details must be"):
        Plugin(error_details="none")
