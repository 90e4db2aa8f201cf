"""The connection pool that models share: one for each event loop, open while anyone holds it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx

# A reasoning model may be silent for minutes; the official SDKs also wait ten.
TIMEOUT = httpx.Timeout(600, connect=10)
# The worker caps simultaneous calls. A second, lower cap here would queue them unseen.
LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=None)
HOLDERS_OF_A_CLIENT = 8
"""httpx looks at all of a client's connections twice in each request, so each client has few."""


class _Pool:
    def __init__(self) -> None:
        self.holders: dict[httpx.AsyncClient, int] = {}
        self._tls = httpx.create_ssl_context()  # Loading the certificates is slow.

    def client_with_room(self) -> httpx.AsyncClient:
        for client, holders in self.holders.items():
            if holders < HOLDERS_OF_A_CLIENT:
                return client
        # Models with different keys share it, so it keeps no cookie.
        cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
        client = httpx.AsyncClient(
            timeout=TIMEOUT, limits=LIMITS, cookies=cookies, verify=self._tls
        )
        self.holders[client] = 0
        return client


_pools: dict[asyncio.AbstractEventLoop, _Pool] = {}


@asynccontextmanager
async def pool() -> AsyncIterator[httpx.AsyncClient]:
    """A client from the running loop's pool, which stays open until its last holder leaves."""
    loop = asyncio.get_running_loop()
    held = _pools.get(loop) or _Pool()
    client = held.client_with_room()
    _pools[loop] = held
    held.holders[client] += 1
    try:
        yield client
    finally:
        held.holders[client] -= 1
        if not any(held.holders.values()):
            del _pools[loop]
            await asyncio.gather(*(each.aclose() for each in held.holders))
