import asyncio

import pytest

from batonpass import Agent, Refused, SyncClient
from batonpass.testing import ScriptedModel


async def test_a_service_reads_a_conversation_by_its_id(serve, temporal_address, tmp_path):
    model = ScriptedModel({"A": lambda request: request.messages[-1].text.upper()})
    async with serve(Agent("A"), model=model) as client:
        for text in ("one", "two"):
            await (await client.start("A", text, conversation_id="acme/50%")).result()
    messages = await client.conversation("acme/50%")
    assert [message.text for message in messages] == ["one", "ONE", "two", "TWO"]
    assert [message.role for message in messages] == ["user", "assistant"] * 2
    sync = SyncClient(temporal_address, store=f"sqlite:///{tmp_path / 'store.db'}")
    assert await asyncio.to_thread(sync.conversation, "acme/50%") == messages
    assert await client.conversation("acme") == []
    with pytest.raises(Refused, match="must be text"):
        await client.conversation(7)
