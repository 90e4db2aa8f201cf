"""The web app of the Compose stack: one shared password, for trying it on one machine.

A container's callers are not on its loopback, so it needs a sign-in. For real people, use
`OpenID` here, as docs/web.md shows.
"""

import os
import secrets

from fastapi import Request
from fastapi.security import HTTPBasic

from batonpass.web import Grant, Identity, create_app

PASSWORD = os.environ["BATONPASS_WEB_PASSWORD"]
basic = HTTPBasic(realm="batonpass")


async def with_password(request: Request) -> Identity | None:
    # The default password is no secret, and another site can point its own name at this machine.
    if request.url.hostname not in ("localhost", "127.0.0.1"):
        return None
    given = await basic(request)
    if given.username and secrets.compare_digest(given.password.encode(), PASSWORD.encode()):
        return Identity(given.username)
    raise basic.make_not_authenticated_error()


app = create_app(
    sign_in=with_password,
    grants=lambda identity: Grant(roles=["approve", "operate"], all_labels=True),
    temporal_ui="http://localhost:8233",
)
