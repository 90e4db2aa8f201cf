import uuid

import pytest

from batonpass import Client, ConfigError, Refused


@pytest.fixture
async def client(temporal_address, run_id):
    return await Client.connect(temporal_address, task_queue=run_id)


async def test_an_id_that_is_no_text_or_empty_is_refused(client):
    for id in (42, uuid.UUID(int=1), "", "half \ud800"):
        with pytest.raises(Refused, match="id must be text"):
            await client.start("A", "Go", id=id)
        with pytest.raises(Refused, match="id must be text"):
            client.get(id)


async def test_another_workflow_with_the_id_is_neither_taken_for_the_run_nor_cancelled(
    client, run_id
):
    other = await client.temporal.start_workflow("Order", id=run_id, task_queue=run_id)
    with pytest.raises(Refused, match="Order workflow, not a run"):
        await client.start("A", "Go", id=run_id)
    with pytest.raises(Refused, match="Order workflow, not a run"):
        await client.get(run_id).cancel()
    assert not (await other.describe()).raw_description.workflow_extended_info.cancel_requested
    await other.terminate()


async def test_a_namespace_that_does_not_exist_is_named(temporal_address):
    with pytest.raises(ConfigError, match=r"no namespace 'defualt'.*TEMPORAL_NAMESPACE"):
        await Client.connect(temporal_address, namespace="defualt")


async def test_temporals_settings_may_come_from_an_env_file(temporal_address, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", f'"{temporal_address}"\r')
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "'default'")
    assert (await Client.connect()).temporal.namespace == "default"
