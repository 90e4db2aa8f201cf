"""The server on this machine's default port, for as long as any script needs one.

The first script to need it starts it. If that one ends first, another starts it again on the
same file, and clients reconnect.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from temporalio.client import Client

from batonpass.worker.devserver import server
from batonpass.worker.devserver.server import (
    DatabaseInUse,
    EmbeddedServer,
    embedded_server,
    is_listening,
)

POLL_SECONDS = 0.1
BUSY_SECONDS = 20
"""How long another script may take to start the server."""


class LocalServer:
    def __init__(self) -> None:
        self.address = f"{server.HOST}:{server.DEFAULT_PORT}"
        self.own: EmbeddedServer | None = None
        """If this process runs it."""
        self.users = 0
        self.ready = asyncio.get_running_loop().create_future()
        self.keeping = asyncio.create_task(self._keep())

    @property
    def ui_url(self) -> str:
        return (self.own and self.own.ui_url) or f"http://{server.HOST}:{server.DEFAULT_UI_PORT}"

    async def _keep(self) -> None:
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            if await self._answers():
                self._announce()
                while is_listening(server.DEFAULT_PORT):
                    await asyncio.sleep(POLL_SECONDS)
            try:
                await self._serve()
            except DatabaseInUse:
                if not self.ready.done() and time.monotonic() > deadline:
                    raise
                await asyncio.sleep(POLL_SECONDS)

    async def _answers(self) -> bool:
        with suppress(RuntimeError):  # The SDK reports a failure to connect as RuntimeError.
            return is_listening(server.DEFAULT_PORT) and bool(await Client.connect(self.address))
        return False

    async def _serve(self) -> None:
        async with embedded_server(
            port=server.DEFAULT_PORT,
            ui_port=None if is_listening(server.DEFAULT_UI_PORT) else server.DEFAULT_UI_PORT,
            ui=True,
            database=server.default_database(),
        ) as self.own:
            self._announce()
            await asyncio.Event().wait()

    def _announce(self) -> None:
        if not self.ready.done():
            self.ready.set_result(None)


_shared: dict[asyncio.AbstractEventLoop, LocalServer] = {}


@asynccontextmanager
async def local_server() -> AsyncIterator[LocalServer]:
    """The runs of one script share it."""
    loop = asyncio.get_running_loop()
    local = _shared[loop] = _shared.get(loop) or LocalServer()
    local.users += 1
    try:
        await asyncio.wait([local.ready, local.keeping], return_when=asyncio.FIRST_COMPLETED)
        if local.keeping.done():
            local.keeping.result()
        yield local
    finally:
        local.users -= 1
        if not local.users:
            del _shared[loop]
            local.keeping.cancel()
            await asyncio.wait([local.keeping])
