"""What every request passes before its route: the checks of its origin, size and sign-in."""

from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from batonpass.web.errors import error_response
from batonpass.web.problems import Problem
from batonpass.web.site import CODEC_FOLDER, path_of, site_of

IDENTITY = "batonpass.identity"
"""The key of the ASGI scope that has who is signed in."""

OPEN_PATHS = ("/health", "/sign-in", "/sign-in/callback", "/sign-out", "/signed-out")
OPEN_FOLDER = "/static/"

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; font-src 'self'; connect-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With "no-referrer", a browser would send our own forms with the origin "null".
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
"""Every response has these, unless its route has set one itself."""


class Guard:
    """ASGI middleware. A new route needs a sign-in unless its path is listed above."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        has_started = False

        async def send_with_headers(message: Message) -> None:
            nonlocal has_started
            if message["type"] == "http.response.start":
                has_started = True
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope)
        try:
            _check_origin(request)
            receive = _limited(request, receive)
            path = path_of(request)
            if not (path in OPEN_PATHS or path.startswith(OPEN_FOLDER)):
                scope[IDENTITY] = await site_of(request).identify(request)
            await self._app(scope, receive, send_with_headers)
        except Exception as error:
            if has_started:
                raise
            await (await error_response(request, error))(scope, receive, send_with_headers)


def _check_origin(request: Request) -> None:
    """Refuse what another site's page makes a browser send, which is the protection from CSRF.

    Browsers set these two headers and no page can change them. A request with neither is either
    a link that someone follows, or from a program, which has no cookies of a victim to misuse.
    """
    origin, relation = request.headers.get("origin"), request.headers.get("sec-fetch-site")
    site = site_of(request)
    if relation == "same-origin" or origin in site.origins:
        return
    if origin in site.codec_origins and path_of(request).startswith(CODEC_FOLDER):
        return
    if origin is None:
        if request.method in ("GET", "HEAD") or relation in (None, "none"):
            return
    elif relation is None and origin.partition("://")[2] == request.headers.get("host"):
        return  # Browsers leave Sec-Fetch-Site out over plain HTTP.
    message = f"A page of another site ({origin or 'not named'}) may not send this request."
    raise Problem(403, "cross_origin", message)


def _limited(request: Request, receive: Receive) -> Receive:
    """Refuse a body by its stated length, or else while it is read.

    Starlette's own limit would reply in plain text, and would not say what the limit is.
    """
    limit, size = site_of(request).max_body_bytes, 0
    # FastAPI turns any other exception into a 400 while it reads a body.
    too_large = HTTPException(413, f"A request's body takes at most {limit:,} bytes.")
    length = request.headers.get("content-length", "")
    if length.isdecimal() and int(length) > limit:
        raise too_large

    async def receive_within_limit() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > limit:
            raise too_large
        return message

    return receive_within_limit


def origin_of(url: str) -> str:
    """The origin as a browser writes it. Raises `ValueError` unless this is a web address."""
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or "*" in parts.netloc:
        raise ValueError(f"{url!r} is not an address such as https://example.com")
    default = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.lower().removesuffix(default)}"
