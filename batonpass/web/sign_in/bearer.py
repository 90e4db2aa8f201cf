"""Sign-in for services, with `Authorization: Bearer TOKEN`."""

import asyncio
import hashlib
import math
import time
from collections.abc import Mapping

import httpx
from fastapi.security.utils import get_authorization_scheme_param
from joserfc import jwt
from joserfc.errors import InvalidKeyIdError, JoseError
from joserfc.jwk import KeySet
from starlette.requests import Request

from batonpass import ConfigError
from batonpass.web.problems import Problem
from batonpass.web.sign_in.claims import discovery_url, identity_from, provider_is_down, secure_url
from batonpass.web.sign_in.identity import Identity

ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512"]
KEYS_LAST_SECONDS = 600
FETCH_PAUSE_SECONDS = 10
"""Tokens that name unknown keys cannot make us ask the provider more often than this."""
CLOCK_SKEW_SECONDS = 30


class BearerTokens:
    """Secrets that you have given out, each with the `Identity` of the service that holds it."""

    def __init__(self, tokens: Mapping[str, Identity]) -> None:
        for token, identity in tokens.items():
            if not (isinstance(token, str) and isinstance(identity, Identity)):
                raise ConfigError("BearerTokens takes a dict from each token to an Identity.")
            if len(token.strip()) < 32:
                raise ConfigError(
                    f"The token of {identity.id} needs at least 32 characters. "
                    "Make one with `openssl rand -hex 32`."
                )
        # By digest, so that the time that a lookup takes says nothing about a token.
        self._identities = {_digest(token.strip()): each for token, each in tokens.items()}

    async def __call__(self, request: Request) -> Identity | None:
        """Who holds the request's token, if it is one of these."""
        return self._identities.get(_digest(_token_of(request)))


class AccessTokens:
    """JSON Web Tokens that the OpenID provider `issuer` has signed for this `audience`."""

    def __init__(
        self, issuer: str, *, audience: str, id_claim: str = "sub", groups_claim: str = "groups"
    ) -> None:
        if not audience:
            raise ConfigError("Name the audience, or a token for any other service would do.")
        self._issuer, self._audience = secure_url("issuer", issuer), audience
        self._id_claim, self._groups_claim = id_claim, groups_claim
        self._keys: KeySet | None = None
        self._fetched_at = self._tried_at = -math.inf
        self._fetching = asyncio.Lock()

    async def __call__(self, request: Request) -> Identity | None:
        """Whom the request's token names, if it is a JWT. One that is not valid is refused."""
        if (token := _token_of(request)).count(".") != 2:
            return None
        expected = jwt.JWTClaimsRegistry(
            leeway=CLOCK_SKEW_SECONDS,
            iss={"essential": True, "value": self._issuer},
            aud={"essential": True, "value": self._audience},
            exp={"essential": True},
        )
        try:
            try:
                decoded = jwt.decode(token, await self._keys_within(KEYS_LAST_SECONDS), ALGORITHMS)
            except InvalidKeyIdError:  # The provider may have a new key.
                decoded = jwt.decode(token, await self._keys_within(0), ALGORITHMS)
            expected.validate(decoded.claims)
        except (JoseError, ValueError, TypeError) as error:
            cause = error.description or error.error if isinstance(error, JoseError) else "damaged"
            raise Problem(401, "bad_token", f"The bearer token is not valid: {cause}.") from None
        return identity_from(decoded.claims, self._id_claim, self._groups_claim)

    async def _keys_within(self, seconds: float) -> KeySet:
        """The provider's keys, fetched anew if older than this. In an outage, the last ones."""
        if self._keys and time.monotonic() - self._fetched_at < seconds:
            return self._keys
        async with self._fetching:
            if not self._keys or time.monotonic() - self._tried_at >= FETCH_PAUSE_SECONDS:
                try:
                    self._keys, self._fetched_at = await self._fetch(), time.monotonic()
                except (httpx.HTTPError, JoseError, ValueError, LookupError) as error:
                    problem = provider_is_down(self._issuer, error)
                    if not self._keys:
                        raise problem from None
                self._tried_at = time.monotonic()
        return self._keys

    async def _fetch(self) -> KeySet:
        async with httpx.AsyncClient() as http:
            provider = (await http.get(discovery_url(self._issuer))).raise_for_status().json()
            keys = (await http.get(provider["jwks_uri"])).raise_for_status().json()
        return KeySet.import_key_set(keys)


def _token_of(request: Request) -> str:
    scheme, token = get_authorization_scheme_param(request.headers.get("authorization"))
    return token if scheme.lower() == "bearer" else ""


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
