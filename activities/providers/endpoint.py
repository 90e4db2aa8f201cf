"""Where a model is hosted, the credentials for it, and keeping them out of sight."""

import logging
import re
from base64 import b64encode
from collections.abc import Iterable, Mapping
from urllib.request import getproxies_environment

import httpx

from batonpass.activities.providers.presets import Preset
from batonpass.store.settings import setting
from batonpass.types.errors import ConfigError

_urls_with_queries: set[httpx.URL] = set()


def _hide_queries(record: logging.LogRecord) -> bool:
    """httpx logs each request's URL, and some gateways take their key in the query."""
    if isinstance(record.args, tuple):
        record.args = tuple(
            arg.copy_with(query=None)
            if isinstance(arg, httpx.URL) and arg in _urls_with_queries
            else arg
            for arg in record.args
        )
    return True


def _variable(*names: str) -> str:
    return next(filter(None, map(setting, names)), "")


class Endpoint:
    """The arguments, filled in from the environment. Raises `ConfigError` if they cannot work."""

    def __init__(
        self,
        name: str,
        preset: Preset,
        path: str,
        *,
        api_key: str | None,
        base_url: str | None,
        headers: Mapping[str, str],
    ) -> None:
        base = _parse((base_url or "").strip() or _variable(preset.url_variable) or preset.base_url)
        if base is None:
            raise ConfigError(
                f"The base URL of {name} is not an http:// or https:// URL. "
                f"Correct {'base_url' if base_url else preset.url_variable}."
            )
        self.is_default = base.host == httpx.URL(preset.base_url).host
        key = _variable(*preset.key_variables) if api_key is None else api_key.strip()
        if not key and preset.needs_key and self.is_default:
            raise ConfigError(f"{name} needs an API key. Set {preset.key_variables[0]}.")
        if not re.fullmatch(r"[!-~]*", key):
            raise ConfigError(
                f"The API key of {name} holds a space or a character that no key has. "
                f"Copy it again into {'api_key' if api_key else preset.key_variables[0]}."
            )

        # Anthropic's base URL is written without /v1, but people add it as they do for OpenAI.
        root = base.path.rstrip("/").removesuffix("/v1" if path.startswith("/v1/") else "")
        self.url = base.copy_with(userinfo=b"", path=root + path, fragment=None)
        self.public_url = str(self.url.copy_with(query=None))
        if self.url.query:
            _urls_with_queries.add(self.url)
            logging.getLogger("httpx").addFilter(_hide_queries)

        basic = _basic(base)
        wanted = {header: _variable(each) for header, each in preset.header_variables.items()}
        wanted["Authorization"] = f"Basic {basic}" if base.userinfo else key and f"Bearer {key}"
        wanted |= {header: value.strip() for header, value in headers.items()}
        self.headers = httpx.Headers()
        for header, value in wanted.items():
            if not re.fullmatch(r"[ -~]*", value):
                raise ConfigError(f"The header {header} of {name} must be one line of ASCII.")
            if value:
                self.headers[header] = value

        self._secrets = {key, base.password or base.username, basic, *base.params.values()}
        self._secrets |= {word for value in headers.values() for word in value.split()[-1:]}
        self._secrets |= {pair.partition("=")[2] for pair in base.query.decode().split("&")}
        for proxy in getproxies_environment().values():
            if (url := _parse(proxy if "://" in proxy else f"http://{proxy}")) and url.userinfo:
                self._secrets |= {url.password or url.username, _basic(url)}

    def redact(self, text: str) -> str:
        return redact(text, self._secrets)


def redact(text: str, secrets: Iterable[str]) -> str:
    """Servers and proxies quote the credentials that they refuse, whole or partly masked."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        # A short one, such as the "x" that a local server takes, is also part of many words.
        pattern = re.escape(secret) if len(secret) >= 8 else rf"\b{re.escape(secret)}\b"
        text = re.sub(pattern, "[hidden]", text)
    return re.sub(r"\bsk-[\w*-]{8,}", "[hidden]", text)


def _basic(url: httpx.URL) -> str:
    return b64encode(f"{url.username}:{url.password}".encode()).decode()


def _parse(text: str) -> httpx.URL | None:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        return None
    valid = url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 2**16
    return url if valid else None
