"""The web app: pages for people, and an HTTP API for services. It needs `batonpass[web]`."""

from batonpass.web.app import create_app
from batonpass.web.chats import Chat
from batonpass.web.grants import Grant
from batonpass.web.sign_in.bearer import AccessTokens, BearerTokens
from batonpass.web.sign_in.identity import Identity
from batonpass.web.sign_in.loopback import Loopback
from batonpass.web.sign_in.openid import OpenID
from batonpass.web.sign_in.proxy import TrustedProxy

__all__ = [
    "AccessTokens",
    "BearerTokens",
    "Chat",
    "Grant",
    "Identity",
    "Loopback",
    "OpenID",
    "TrustedProxy",
    "create_app",
]
