from dataclasses import dataclass

import pytest
from temporalio.client import Client
from temporalio.plugin import SimplePlugin
from temporalio.worker import Worker, WorkflowRunner

from batonpass import Agent, ConfigError, Plugin
from batonpass.testing import ScriptedModel


async def test_a_worker_whose_client_would_write_plain_text_does_not_start(temporal_address):
    client = await Client.connect(temporal_address)
    with pytest.raises(ConfigError, match=r"Give the Plugin to Temporal's Client\.connect"):
        Worker(client, task_queue="unused", plugins=[Plugin([Agent("A")])])


async def test_a_later_plugin_may_wrap_the_workflow_runner(temporal_address, tmp_path, run_id):
    @dataclass(frozen=True)
    class Runner(WorkflowRunner):
        inner: WorkflowRunner

        def prepare_workflow(self, defn):
            self.inner.prepare_workflow(defn)

        def create_instance(self, det):
            return self.inner.create_instance(det)

    class Wrapping(SimplePlugin):
        def configure_worker(self, config):
            name = "unsandboxed_workflow_runner"
            return config | {name: Runner(config[name])}

    model = ScriptedModel({"A": ["Done."]})
    plugin = Plugin([Agent("A")], model=model, store=f"sqlite:///{tmp_path}/store.db")
    client = await Client.connect(temporal_address, plugins=[plugin])
    async with Worker(client, task_queue=run_id, plugins=[Wrapping("wrapping")]):
        start = {"agent": "A", "input": "Go"}
        result = await client.execute_workflow("AgentRun", start, id=run_id, task_queue=run_id)
    assert result["output"] == "Done."
