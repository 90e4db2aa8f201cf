"""A TCP proxy on loopback, whose connections can be cut or stalled."""

import asyncio
from contextlib import contextmanager, suppress


class Proxy:
    def __init__(self, target_port):
        self.target_port = target_port
        self._flowing, self._writers, self._connections = asyncio.Event(), set(), set()
        self._flowing.set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._connect, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *exception):
        self._server.close()
        self.cut()
        await asyncio.gather(*self._connections)

    def cut(self):
        """Close every connection, losing what is on its way. New ones are accepted."""
        for writer in list(self._writers):
            writer.transport.abort()

    @contextmanager
    def stalled(self):
        """Connections stay open, but what is sent during the block arrives only after it."""
        self._flowing.clear()
        try:
            yield
        finally:
            self._flowing.set()

    async def _connect(self, reader, writer):
        self._connections.add(asyncio.current_task())
        try:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.target_port)
        except OSError:
            return writer.transport.abort()
        await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))

    async def _copy(self, reader, writer):
        self._writers.add(writer)
        with suppress(OSError):
            while (data := await reader.read(2**18)) and await self._flowing.wait():
                if writer.is_closing():
                    break
                writer.write(data)
                await writer.drain()
        self._writers.discard(writer)
        writer.close()
