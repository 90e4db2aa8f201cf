"""Where an MCP server is, the secrets that it is sent, and keeping them out of sight."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from batonpass.types.errors import ConfigError

SHORTEST_SECRET = 8
"""A shorter value, such as "true", is also part of ordinary text."""
SHORTEST_PATH_SECRET = 20


@dataclass(frozen=True, repr=False)
class Target:
    """A URL with its headers, or a command with its environment."""

    url: str
    headers: Mapping[str, str]
    command: Sequence[str]
    env: Mapping[str, str]
    cwd: str | Path | None

    def __post_init__(self) -> None:
        # No message quotes a value, which may be a secret.
        if not (self.command or re.match(r"https?://[^\s/?#]", self.url)):
            raise ConfigError("MCPServer takes an http(s):// URL, or a command as a list of words.")
        if (self.url and self.env) or (self.command and self.headers):
            raise ConfigError(
                "MCPServer takes headers only with a URL, and env only with a command."
            )
        for name, value in {**self.headers, **self.env}.items():
            if not isinstance(value, str):
                raise ConfigError(f"The value of {name} for an MCPServer must be a string.")
            if self.headers and not re.fullmatch(r"[!-~]([ -~]*[!-~])?", value):
                raise ConfigError(
                    f"The header {name} must be one line of ASCII, not blank at an end."
                )

    def __str__(self) -> str:
        where = urlsplit(self.url).netloc.rpartition("@")[2] or Path(self.command[0]).name
        return f"MCP server {where}"

    def redact(self, text: str) -> str:
        url = urlsplit(self.url)
        in_url = [url.password or "", *(pair.partition("=")[2] for pair in url.query.split("&"))]
        # Hosted servers often put the key in the path.
        in_url += (part for part in url.path.split("/") if len(part) >= SHORTEST_PATH_SECRET)
        tokens = (value.rpartition(" ")[2] for value in self.headers.values())
        secrets = {*in_url, *map(unquote, in_url), *tokens, *self.env.values()}
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= SHORTEST_SECRET:
                text = text.replace(secret, "[hidden]")
        return text
