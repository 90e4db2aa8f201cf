"""Sign-in by a proxy in front, such as oauth2-proxy, which names the person in a header."""

import hmac
import ipaddress
from collections.abc import Sequence

from starlette.requests import Request

from batonpass import ConfigError
from batonpass.web.problems import Problem
from batonpass.web.sign_in.identity import Identity

SECRET_HEADER = "X-Proxy-Secret"


class TrustedProxy:
    """Believes a proxy's headers. The proxy must drop any that its own callers send.

    The proxy is known by its `addresses`, such as "10.0.0.0/24", or by the `secret` that it sends
    as `X-Proxy-Secret`, or by both. Groups are separated by commas, and are read only if you name
    their header.
    """

    def __init__(
        self,
        header: str = "X-Forwarded-User",
        *,
        groups_header: str | None = None,
        addresses: Sequence[str] = (),
        secret: str | None = None,
    ) -> None:
        if not (addresses or secret):
            raise ConfigError("Anybody can send a header. Give the proxy's addresses or a secret.")
        if secret is not None and len(secret) < 32:
            raise ConfigError("The proxy's secret needs at least 32 characters.")
        try:
            listed = [addresses] if isinstance(addresses, str) else addresses
            self._networks = [ipaddress.ip_network(each.strip()) for each in listed]
        except ValueError as error:
            raise ConfigError(f"The proxy's address cannot be used: {error}.") from None
        self._header, self._groups_header, self._secret = header, groups_header, secret

    async def __call__(self, request: Request) -> Identity | None:
        """Whom the header names. It is refused unless it comes from the proxy."""
        if not (id := _only(request, self._header)):
            return None
        if not self._is_from_proxy(request):
            message = f"The {self._header} header did not come from the trusted proxy."
            raise Problem(401, "not_signed_in", message)
        groups = _only(request, self._groups_header) if self._groups_header else ""
        return Identity(id, [name for each in groups.split(",") if (name := each.strip())])

    def _is_from_proxy(self, request: Request) -> bool:
        sent = _only(request, SECRET_HEADER)
        if self._secret and not hmac.compare_digest(sent.encode(), self._secret.encode()):
            return False
        if not self._networks:
            return True
        try:
            peer = ipaddress.ip_address(request.client.host if request.client else "")
        except ValueError:
            return False
        peer = getattr(peer, "ipv4_mapped", None) or peer
        return any(peer in network for network in self._networks)


def _only(request: Request, header: str) -> str:
    """A header's text. Two of them mean that the proxy has passed on one of its caller's."""
    values = request.headers.getlist(header)
    if len(values) > 1:
        raise Problem(400, "invalid", f"The {header} header was sent more than once.")
    try:
        return values[0].encode("latin-1").decode().strip() if values else ""
    except UnicodeDecodeError:
        raise Problem(400, "invalid", f"The {header} header is not UTF-8.") from None
