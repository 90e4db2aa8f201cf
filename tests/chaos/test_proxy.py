"""The proxy's faults must be real, or the chaos test would pass without meeting any."""

import asyncio
from contextlib import closing

import pytest

from tests.chaos.proxy import Proxy


async def echo(reader, writer):
    with closing(writer):
        writer.write(await reader.read(100))


@pytest.fixture
async def proxy():
    with closing(await asyncio.start_server(echo, "127.0.0.1", 0)) as server:
        async with Proxy(server.sockets[0].getsockname()[1]) as proxy:
            yield proxy


@pytest.mark.parametrize(("is_cut", "reply"), [(False, b"hello"), (True, b"")])
async def test_what_a_stall_holds_back_arrives_after_it_unless_it_is_cut(proxy, is_cut, reply):
    reader, writer = await asyncio.open_connection("127.0.0.1", proxy.port)
    with closing(writer):
        with proxy.stalled():
            writer.write(b"hello")
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(reader.read(), 0.3)
            if is_cut:
                proxy.cut()
        assert await reader.read() == reply
