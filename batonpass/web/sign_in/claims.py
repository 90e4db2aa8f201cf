"""What sign-in with OpenID Connect and with its access tokens have in common."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from batonpass import ConfigError
from batonpass.web.problems import Problem, logger
from batonpass.web.sign_in.identity import Identity
from batonpass.web.sign_in.loopback import is_loopback


def identity_from(claims: Mapping[str, Any], id_claim: str, groups_claim: str) -> Identity:
    id, groups = claims.get(id_claim), claims.get(groups_claim) or []
    groups = [groups] if isinstance(groups, str) else groups
    if not (isinstance(id, str) and id):
        raise Problem(403, "forbidden", f"The provider gave no {id_claim} claim.")
    # Many providers let people type in any address.
    if id_claim == "email" and claims.get("email_verified") not in (True, "true"):
        raise Problem(403, "forbidden", f"The provider has not verified the address {id}.")
    if not (isinstance(groups, list) and all(isinstance(each, str) for each in groups)):
        raise Problem(403, "forbidden", f"The {groups_claim} claim is not a list of names.")
    name = claims.get("name")
    return Identity(id, groups, name if isinstance(name, str) else None, claims)


def secure_url(name: str, url: str) -> str:
    parts = urlsplit(url := url.strip())
    is_local = parts.scheme == "http" and is_loopback(parts.hostname or "")
    if not (parts.hostname and (parts.scheme == "https" or is_local)):
        raise ConfigError(f"{name} must begin with https:// unless on loopback, unlike {url!r}.")
    return url


def discovery_url(issuer: str) -> str:
    return f"{issuer.rstrip('/')}/.well-known/openid-configuration"


def provider_is_down(issuer: str, error: Exception) -> Problem:
    logger.warning("The sign-in provider %s cannot be used: %r", issuer, error)
    return Problem(503, "provider_unavailable", "The sign-in provider does not answer. Try again.")
