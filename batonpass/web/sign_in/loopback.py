"""No sign-in: whoever is at this machine is trusted, and nobody else is served."""

import getpass
import ipaddress
import re
from collections.abc import Sequence

from starlette.requests import Request

from batonpass.web.problems import Problem
from batonpass.web.sign_in.identity import Identity

_FROM_A_PROXY = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


class Loopback:
    """The default. It serves only this machine, whose user answers as `id` with these `groups`."""

    def __init__(self, id: str | None = None, groups: Sequence[str] = ()) -> None:
        self._identity = Identity(id or _os_user(), groups)

    async def __call__(self, request: Request) -> Identity:
        """This machine's user. A request from anywhere else is refused."""
        is_local = request.client and is_loopback(request.client.host)
        if not is_local or any(name in request.headers for name in _FROM_A_PROXY):
            raise _refusal("it serves only this machine, and not through a proxy")
        # Another site can point its own name at 127.0.0.1, but cannot change the Host header.
        if not is_loopback(re.sub(r":\d+$", "", request.headers.get("host", ""))):
            raise _refusal("the Host header must be localhost or a loopback address")
        return self._identity


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host.removeprefix("[").removesuffix("]"))
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _refusal(rule: str) -> Problem:
    return Problem(403, "not_loopback", f"This server has no sign-in, so {rule}.")


def _os_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "local"  # A container's user often has no name.
