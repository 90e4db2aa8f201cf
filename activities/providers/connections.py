"""The connection pool that models share: one for each event loop, open while anyone holds it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from http.cookiejar import CookieJar, DefaultCookiePolicy
from urllib.request import getproxies

import httpx

from batonpass.activities.providers.aiohttp_transport import Transport

# A reasoning model may be silent for minutes; the official SDKs also wait ten.
TIMEOUT = httpx.Timeout(600, connect=10)
# The worker caps simultaneous calls. A second, lower cap here would queue them unseen.
LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=128)


@dataclass
class _Pool:
    client: httpx.AsyncClient
    holders: int = 0


_pools: dict[asyncio.AbstractEventLoop, _Pool] = {}


@asynccontextmanager
async def pool() -> AsyncIterator[httpx.AsyncClient]:
    """Hold the running loop's pool. The first holder opens it and the last closes it."""
    loop = asyncio.get_running_loop()
    if loop not in _pools:
        # Models with different keys share it, so it keeps no cookie.
        cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
        # Given a transport, httpx would ignore the environment's proxies.
        transport = None if getproxies().keys() - {"no"} else Transport()
        _pools[loop] = _Pool(
            httpx.AsyncClient(timeout=TIMEOUT, limits=LIMITS, cookies=cookies, transport=transport)
        )
    held = _pools[loop]
    held.holders += 1
    try:
        yield held.client
    finally:
        held.holders -= 1
        if not held.holders:
            del _pools[loop]
            await held.client.aclose()
