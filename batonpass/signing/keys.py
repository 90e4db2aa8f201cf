"""The keys in BATONPASS_SIGNING_KEY, which sign and verify JSON Web Tokens."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from batonpass.store.settings import setting, unquoted
from batonpass.types.errors import ConfigError, Refused

if TYPE_CHECKING:
    from joserfc.jwk import Key

VARIABLE = "BATONPASS_SIGNING_KEY"

_SECRET = re.compile(r"[A-Za-z0-9+/_=-]{32,}")
# A public key without its PEM lines, or one in base64 again. As a secret, anybody could use it.
_BARE_KEY = re.compile(r"MFkwEw|MCowBQ|MI[GI].{1,3}(AgEA|AN?Bg|A0GC)|LS0tLS1")


class SigningKeys:
    """The first key signs, and all verify. Each is a shared secret, or an EC or RSA key in PEM."""

    def __init__(self, text: str) -> None:
        try:
            import joserfc  # noqa: F401
        except ImportError:
            raise ConfigError(
                "Signed answers need the joserfc package: pip install 'batonpass[signing]'."
            ) from None
        self._keys = [_parse(key, number) for number, key in enumerate(text.split(","), 1)]

    def sign(self, claims: dict[str, Any]) -> str:
        from joserfc import jwt

        algorithm, key = self._keys[0]
        if not key.is_private:
            raise ConfigError(
                f"The first key of {VARIABLE} is a public key, which can only verify. "
                "To sign answers, put the private key first."
            )
        return jwt.encode({"alg": algorithm}, claims, key)

    def verify(self, token: str) -> dict[str, Any]:
        """The token's claims. Raises `Refused` unless one of the keys has signed it."""
        from joserfc import jwt

        for algorithm, key in self._keys:
            # The key decides the algorithm, and never the token. Any failure means another key.
            with suppress(Exception):
                return jwt.decode(token, key, algorithms=[algorithm]).claims
        raise Refused(f"the token is not signed by any key in the worker's {VARIABLE}")


def signing_keys() -> SigningKeys:
    """The keys of this process. Raises `ConfigError` if it has none, or a bad one."""
    if not (text := setting(VARIABLE)):
        raise ConfigError(
            f"Approvers need signed answers, and {VARIABLE} is not set. Make a key with "
            "`openssl rand -base64 32`, and give it to the workers and to whatever answers."
        )
    return _load(text)


_load = lru_cache(maxsize=4)(SigningKeys)


def _parse(text: str, number: int) -> "tuple[str, Key]":
    from joserfc.jwk import ECKey, OctKey, RSAKey

    text = unquoted(text)
    if text.startswith("-----BEGIN"):
        pem = text.replace("\\n", "\n")  # An env file has no way to write several lines.
        with suppress(Exception):
            if (ec := ECKey.import_key(pem)).curve_name == "P-256":
                return "ES256", ec
        with suppress(Exception):
            if (rsa := RSAKey.import_key(pem)).public_key.key_size >= 2048:
                return "RS256", rsa
    elif _SECRET.fullmatch(text) and not _BARE_KEY.match(text):
        return "HS256", OctKey.import_key(text)
    raise ConfigError(
        f"Key {number} of {VARIABLE} is neither a secret of 32 or more base64 characters, nor a "
        "P-256 or RSA key in PEM. Make a secret with `openssl rand -base64 32`, and separate keys "
        "with commas."
    )
