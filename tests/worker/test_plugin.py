import pytest
from temporalio.client import Client
from temporalio.worker import Worker

from batonpass import Agent, ConfigError, Plugin


async def test_a_worker_whose_client_would_write_plain_text_does_not_start(temporal_address):
    client = await Client.connect(temporal_address)
    with pytest.raises(ConfigError, match=r"Give the Plugin to Temporal's Client\.connect"):
        Worker(client, task_queue="unused", plugins=[Plugin([Agent("A")])])
