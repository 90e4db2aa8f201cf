"""`create_app`, which puts the app together."""

from collections.abc import Sequence
from importlib.metadata import version

from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware

from batonpass import Client, ConfigError
from batonpass.web import api, codec, protocols
from batonpass.web.chats import ChatsFunction, Offered, listed
from batonpass.web.errors import error_response
from batonpass.web.grants import EVERYTHING, Grant, GrantsFunction
from batonpass.web.guard import Guard, origin_of
from batonpass.web.pages import add_pages
from batonpass.web.problems import EXPECTED
from batonpass.web.sign_in.identity import Identity, SignIn
from batonpass.web.sign_in.loopback import Loopback
from batonpass.web.sign_in.openid import OpenID
from batonpass.web.site import Site


def create_app(
    client: Client | None = None,
    *,
    sign_in: SignIn | Sequence[SignIn] | None = None,
    grants: GrantsFunction | None = None,
    chats: Offered | ChatsFunction = None,
    origins: Sequence[str] = (),
    temporal_ui: str | None = None,
    max_body_bytes: int = 16 * 2**20,
    max_streams: int = 1000,
    max_streams_each: int = 250,
) -> FastAPI:
    """The ASGI app, to serve by itself or to mount under any prefix.

    Args:
        client: By default, the app connects as the environment says, at its first request.
        sign_in: One way to sign in, or several to try in order. Without any, only this machine
            is served.
        grants: Is given the `Identity` at each request, and returns a `Grant`, a list or None.
        chats: The agents with which anyone who is signed in may chat, even with no grant: a `Chat`,
            a list, or a function that is given the `Identity` and returns these or None.
        origins: Other sites whose pages may call this app, with the person's cookies.
        temporal_ui: The address of the Temporal UI, for links and for the codec server.
        max_body_bytes: The size of a request's body.
        max_streams: The open streams of events in this process.
        max_streams_each: Those of one person or service.
    """
    sign_ins = _sign_ins(sign_in, grants)
    origins = _origins("origins", origins)
    codec_origins = _origins("temporal_ui", temporal_ui or ())
    app = FastAPI(
        title="batonpass",
        version=version("batonpass"),
        docs_url=None,  # These two pages load their scripts from another host.
        redoc_url=None,
        exception_handlers=dict.fromkeys(EXPECTED, error_response),
    )
    app.state.site = Site(
        given_client=client,
        sign_ins=sign_ins,
        grants=grants or _grant_everything,
        chats=chats if callable(chats) else listed(chats),
        origins=origins,
        temporal_ui=temporal_ui and temporal_ui.rstrip("/"),
        codec_origins=codec_origins,
        max_body_bytes=max_body_bytes,
        max_streams=max_streams,
        max_streams_each=max_streams_each,
    )

    app.get("/health", include_in_schema=False)(_health)
    app.include_router(api.router)
    app.include_router(protocols.router)
    app.include_router(codec.router)
    add_pages(app)

    # The last to be added is the first to see a request.
    app.add_middleware(Guard)
    for way in sign_ins:
        if isinstance(way, OpenID):
            way._install(app)
            app.state.site.has_sign_in_page = True
    for middleware, allowed in ((CORSMiddleware, origins), (codec.CodecCors, codec_origins)):
        if allowed:
            app.add_middleware(
                middleware,
                allow_origins=allowed,
                allow_credentials=True,
                allow_methods=["GET", "POST"],
                allow_headers=["*"],
            )
    return app


async def _health() -> dict[str, str]:
    """The process answers. It asks nothing of Temporal, whose outage a restart would not mend."""
    return {"status": "ok"}


def _origins(setting: str, urls: str | Sequence[str]) -> list[str]:
    try:
        return [origin_of(each) for each in ([urls] if isinstance(urls, str) else urls)]
    except ValueError as error:
        raise ConfigError(f"{setting}: {error}.") from None


def _sign_ins(
    sign_in: SignIn | Sequence[SignIn] | None, grants: GrantsFunction | None
) -> list[SignIn]:
    if sign_in is None:
        return [Loopback()]
    ways = list(sign_in) if isinstance(sign_in, Sequence) else [sign_in]
    if not (ways and all(map(callable, ways))):
        raise ConfigError("sign_in takes OpenID, BearerTokens, TrustedProxy or a function.")
    if sum(isinstance(way, OpenID) for way in ways) > 1:
        raise ConfigError("An app takes only one OpenID provider.")
    if any(isinstance(way, Loopback) for way in ways):
        if len(ways) > 1:
            raise ConfigError("Loopback stands for no sign-in, so it goes with no other.")
    elif not callable(grants):
        raise ConfigError("A sign-in needs `grants`, a function that says what a person may do.")
    return ways


async def _grant_everything(identity: Identity) -> Grant:
    return EVERYTHING
