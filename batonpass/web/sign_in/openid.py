"""Sign-in for people, with OpenID Connect. The session is a signed cookie, so any copy reads it."""

import hashlib
import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from fastapi import APIRouter, FastAPI
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import Receive, Scope, Send

from batonpass import ConfigError
from batonpass.web.problems import Problem
from batonpass.web.sign_in.claims import discovery_url, identity_from, provider_is_down, secure_url
from batonpass.web.sign_in.identity import Identity

MAX_SESSION_BYTES = 2800
"""In base64 and signed, this just fits the 4,096 bytes that browsers keep of a cookie."""
MAX_NEXT_CHARS = 600

SIGNED_OUT = """<!doctype html><html lang="en"><meta name="color-scheme" content="light dark">
<meta name="viewport" content="width=device-width"><title>Signed out</title>
<link rel="stylesheet" href="static/pages.css"><link rel="icon" href="static/icon.svg">
<main><h1>You have signed out</h1><p><a href="sign-in">Sign in again</a></p></main></html>"""


class OpenID:
    """Signs people in at the provider `issuer`, with the authorization code flow and PKCE.

    Args:
        url: Where people reach this app, with its prefix. Register `URL/sign-in/callback` with
            the provider.
        session_secret: Signs the session's cookie. Give every copy of the app the same one.
        id_claim: The claim that is the person's id.
        groups_claim: The claim that lists their groups.
        claims: Other claims to keep in the session, for your `grants` function.
        session_lifetime: After this long, the person is sent to the provider again.
    """

    def __init__(
        self,
        issuer: str,
        *,
        client_id: str,
        client_secret: str | None = None,
        url: str,
        session_secret: str,
        scopes: Sequence[str] = ("profile", "email"),
        id_claim: str = "sub",
        groups_claim: str = "groups",
        claims: Sequence[str] = (),
        session_lifetime: timedelta = timedelta(hours=8),
    ) -> None:
        if len(session_secret) < 32:
            raise ConfigError(
                "session_secret needs at least 32 characters. Make one with `openssl rand -hex 32`."
            )
        if isinstance(scopes, str) or isinstance(claims, str):
            raise ConfigError('scopes and claims are lists, such as ["profile", "email"].')
        self._issuer, self._url = secure_url("issuer", issuer), secure_url("url", url).rstrip("/")
        self._secret, self._lifetime = session_secret, int(session_lifetime.total_seconds())
        self._id_claim, self._groups_claim = id_claim, groups_claim
        self._kept = {id_claim, groups_claim, "name", "email", "email_verified", *claims}
        self._provider: Any = OAuth().register(
            "provider",
            client_id=client_id,
            client_secret=client_secret,
            server_metadata_url=discovery_url(self._issuer),
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *scopes])),
                "code_challenge_method": "S256",
            },
        )

    async def __call__(self, request: Request) -> Identity | None:
        """Whose session the request has, unless it has expired."""
        if request.session.get("until", 0) <= time.time():
            return None
        return identity_from(request.session["claims"], self._id_claim, self._groups_claim)

    def _install(self, app: FastAPI) -> None:
        router = APIRouter(include_in_schema=False)
        router.get("/sign-in")(self._begin)
        router.get("/sign-in/callback")(self._finish)
        router.post("/sign-out")(self._sign_out)
        router.get("/signed-out")(self._signed_out)
        app.include_router(router)
        is_https = self._url.startswith("https:")
        name = f"batonpass-{hashlib.sha256(self._url.encode()).hexdigest()[:8]}"
        app.add_middleware(
            _OwnSession,
            # The address is part of the key, so that one app's session is not valid in another.
            secret_key=f"{self._secret} {self._url}",
            # A browser lets no other host, not even a subdomain, set a cookie with this prefix.
            session_cookie=f"__Host-{name}" if is_https else name,
            max_age=max(self._lifetime, 600),
            https_only=is_https,
        )

    async def _begin(self, request: Request, next: str = "/") -> Response:
        callback = f"{self._url}/sign-in/callback"
        with self._explained():
            flow = await self._provider.create_authorization_url(callback)
        # It is put after our own address, so with its slash it cannot lead to another site.
        back = next if next.startswith("/") and len(next) <= MAX_NEXT_CHARS else "/"
        for key in ("claims", "until"):
            request.session.pop(key, None)  # The cookie may have no room for both.
        await self._provider.save_authorize_data(request, redirect_uri=callback, next=back, **flow)
        return RedirectResponse(flow["url"], 303)

    async def _finish(self, request: Request, state: str = "") -> Response:
        flow = await self._provider.framework.get_state_data(request.session, state)
        if not flow:
            message = f"This sign-in is too old, or began elsewhere. Begin again at {self._url}/."
            raise Problem(400, "sign_in_failed", message)
        with self._explained():
            claims = await self._claims(request)
        kept = {name: value for name, value in claims.items() if name in self._kept}
        person = identity_from(kept, self._id_claim, self._groups_claim).person
        session = {"claims": kept, "until": int(time.time()) + self._lifetime}
        if len(json.dumps(session)) > MAX_SESSION_BYTES:
            message = (
                f"The claims of {person.id} do not fit in a cookie. "
                "Have the provider send only the groups that this app uses."
            )
            raise Problem(400, "sign_in_failed", message)
        request.session.clear()
        request.session.update(session)
        return RedirectResponse(self._url + flow["next"], 303)

    async def _claims(self, request: Request) -> dict[str, Any]:
        issuer = {"iss": {"essential": True, "values": [self._issuer]}}
        token = await self._provider.authorize_access_token(request, claims_options=issuer)
        if not (claims := dict(token.get("userinfo") or {})):
            raise Problem(400, "sign_in_failed", "The provider gave no ID token.")
        # Some providers put only the id in the token.
        if self._kept - claims.keys() and "userinfo_endpoint" in self._provider.server_metadata:
            claims = dict(await self._provider.userinfo(token=token)) | claims
        return claims

    async def _sign_out(self, request: Request) -> Response:
        request.session.clear()
        return RedirectResponse(f"{self._url}/signed-out", 303)

    async def _signed_out(self) -> Response:
        """Any other page would send the person to the provider, which signs them in again."""
        return HTMLResponse(SIGNED_OUT)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except AuthlibBaseError as error:
            raise Problem(400, "sign_in_failed", f"The sign-in failed: {error}") from None
        except (httpx2.HTTPError, json.JSONDecodeError) as error:
            raise provider_is_down(self._issuer, error) from None


class _OwnSession(SessionMiddleware):
    """Works on a copy of the scope. A service that mounts the app may have its session there."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await super().__call__(dict(scope), receive, send)
