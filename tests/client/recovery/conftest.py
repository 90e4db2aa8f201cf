import pytest

from batonpass import Client
from batonpass.worker.devserver.server import DYNAMIC_CONFIG, embedded_server


@pytest.fixture
async def elsewhere(tmp_path, monkeypatch):
    """Connects to a second server, which has a store of its own."""
    clients = []
    # Or deleting a run takes half a minute.
    for queue in ("transfer", "visibility"):
        monkeypatch.setitem(
            DYNAMIC_CONFIG, f"history.{queue}ProcessorEnsureCloseBeforeDelete", False
        )

    async def connect(**options):
        store = f"sqlite:///{tmp_path / 'elsewhere.db'}"
        clients.append(await Client.connect(server.address, store=store, **options))
        return clients[-1], store

    async with embedded_server() as server:
        yield connect
        for client in clients:
            await client.store.close()
