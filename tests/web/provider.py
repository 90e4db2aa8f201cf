"""A small OpenID provider on loopback, which can be made to misbehave."""

import base64
import hashlib
import time
import uuid
from contextlib import asynccontextmanager
from urllib.parse import urlencode

from fastapi import FastAPI, Request
from joserfc import jwt
from joserfc.jwk import ECKey, KeySet
from starlette.responses import RedirectResponse

from tests.web.serving import listening, served


def new_key():
    return ECKey.generate_key("P-256", auto_kid=True)


class Provider:
    def __init__(self, url):
        self.url, self.key, self.flows = url, new_key(), {}
        self.person = {"sub": "ana", "name": "Ana", "groups": ["finance"], "tenant": "acme"}
        self.wrong = {}
        """Claims that replace the right ones in an ID token."""
        self.forged_with = None
        self.app = FastAPI()
        self.app.get("/.well-known/openid-configuration")(self.describe)
        self.app.get("/keys")(lambda: KeySet([self.key]).as_dict(private=False))
        self.app.get("/authorize")(self.authorize)
        self.app.post("/token")(self.exchange)
        self.app.get("/userinfo")(lambda: self.person)

    def sign(self, **claims):
        now, key = int(time.time()), self.forged_with or self.key
        claims = {"iss": self.url, "sub": "ana", "iat": now, "exp": now + 600} | claims
        present = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode({"alg": "ES256", "kid": self.key.kid}, present, key)

    def describe(self):
        return {
            "issuer": self.url,
            "authorization_endpoint": f"{self.url}/authorize",
            "token_endpoint": f"{self.url}/token",
            "userinfo_endpoint": f"{self.url}/userinfo",
            "jwks_uri": f"{self.url}/keys",
            "id_token_signing_alg_values_supported": ["ES256"],
        }

    def authorize(self, request: Request):
        code, asked = uuid.uuid4().hex, request.query_params
        self.flows[code] = asked
        back = urlencode({"code": code, "state": asked["state"]})
        return RedirectResponse(f"{asked['redirect_uri']}?{back}")

    async def exchange(self, request: Request):
        form = await request.form()
        asked = self.flows.pop(form["code"])
        proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
        assert proof.decode().rstrip("=") == asked["code_challenge"]
        assert base64.b64decode(request.headers["authorization"][6:]) == b"inbox:client-secret"
        token = self.sign(**{"aud": "inbox", "nonce": asked["nonce"]} | self.wrong)
        return {"access_token": "opaque", "token_type": "Bearer", "id_token": token}


@asynccontextmanager
async def local_provider():
    listener, url = listening()
    provider = Provider(url)
    async with served(provider.app, listener):
        yield provider
