"""`GET /ready`, for an orchestrator."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from datetime import timedelta
from http import HTTPStatus

from temporalio.api.workflowservice.v1 import GetSystemInfoRequest
from temporalio.service import RPCError
from temporalio.worker import Worker

from batonpass.types.errors import ConfigError

REQUEST_SECONDS = 5
SERVER_TIMEOUT = timedelta(seconds=2)


async def is_polling(worker: Worker | None) -> bool:
    """Whether the worker is running and Temporal answers it."""
    if worker is None or not worker.is_running:
        return False
    try:
        # Not the gRPC health check, which Temporal Cloud refuses to a client with an API key.
        await worker.client.workflow_service.get_system_info(
            GetSystemInfoRequest(), timeout=SERVER_TIMEOUT
        )
    except RPCError:
        return False
    return True


@asynccontextmanager
async def readiness(
    host: str, port: int, is_ready: Callable[[], Awaitable[bool]]
) -> AsyncIterator[None]:
    """Answer 200 while `is_ready`, and 503 while not."""

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, asyncio.LimitOverrunError):
            request = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), REQUEST_SECONDS)
            if request.split()[1:2] != [b"/ready"]:
                status = HTTPStatus.NOT_FOUND
            else:
                status = HTTPStatus.OK if await is_ready() else HTTPStatus.SERVICE_UNAVAILABLE
            headers = "Content-Length: 0\r\nConnection: close\r\n"
            writer.write(f"HTTP/1.1 {status.value} {status.phrase}\r\n{headers}\r\n".encode())
            await writer.drain()

    try:
        server = await asyncio.start_server(answer, host, port)
    except OSError as error:
        raise ConfigError(
            f"The readiness check cannot listen on {host}:{port}: {error.strerror or error}. "
            "Choose another --ready-port or --ready-host."
        ) from None
    with closing(server):
        yield
