import asyncio
import threading
from contextlib import AsyncExitStack

import httpx

from batonpass.activities.providers import aiohttp_transport, pool
from tests.activities.providers.conversation import asking


async def test_all_models_share_a_connection(server):
    async with pool():
        for provider in ("openai", "anthropic", "openai-chat") * 2:
            await server.model(provider).complete(asking())
    assert server.connections == 1


async def test_the_last_holder_closes_the_pool():
    async with AsyncExitStack() as first:
        client = await first.enter_async_context(pool())
        async with pool() as same:
            assert same is client
            await first.aclose()
            assert not client.is_closed
    assert client.is_closed


def test_a_model_outlives_an_event_loop(server):
    model = server.model()

    async def work():
        async with pool():
            return (await model.complete(asking())).text

    assert [asyncio.run(work()), asyncio.run(work())] == ["Hello.", "Hello."]


async def test_the_pool_caps_neither_simultaneous_calls_nor_the_connections_that_it_keeps(
    server, monkeypatch
):
    monkeypatch.setattr(aiohttp_transport, "KEEP_ALIVE_SECONDS", 600)
    everyone = threading.Barrier(140, timeout=60)
    server.respond = lambda request: str(everyone.wait())
    async with pool():
        for _ in range(2):
            replies = await asyncio.gather(*(server.model().complete(asking()) for _ in range(140)))
            assert len({reply.text for reply in replies}) == 140
    assert server.connections == 140


async def test_a_users_client_is_used_left_open_and_given_time(server, provider):
    timeouts = []

    async def note(request):
        timeouts.append(request.extensions["timeout"]["read"])

    async with httpx.AsyncClient(event_hooks={"request": [note]}) as client:
        await server.model(provider, http_client=client).complete(asking())
        assert not client.is_closed
    assert timeouts == [600]
