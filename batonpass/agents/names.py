"""Agents' names, as they appear in the names of tools."""

import re
import unicodedata
from collections.abc import Collection

from batonpass.types.base import digest
from batonpass.types.errors import ConfigError

MAX_LENGTH = 64
_FORBIDDEN = re.compile(r"[^a-zA-Z0-9_-]")


def sanitize_name(name: str, prefix: str = "") -> str:
    """The form that providers accept: each other character becomes `_`, within 64 characters.

    A name that is too long, or of which nothing legible is left, ends in a digest, so that such
    names stay apart.
    """
    form = _FORBIDDEN.sub("_", name)
    if len(prefix + form) <= MAX_LENGTH and (name == form or re.search("[a-zA-Z]", form)):
        return prefix + form
    return with_digest(prefix + form, name)


def with_digest(form: str, name: str) -> str:
    return f"{form[: MAX_LENGTH - 9]}_{digest(name, length=8)}"


def resolve_name(said: str, names: Collection[str]) -> str | None:
    """The agent that a model means, if only one fits.

    The model may have copied the name out of a tool's, or changed its case or Unicode form.
    """
    if said in names:
        return said
    fitting = [name for name in names if sanitize_name(name) == said] or [
        name
        for name in names
        if _folded(said) in (_folded(name), _folded(with_digest(sanitize_name(name), name)))
    ]
    return fitting[0] if len(fitting) == 1 else None


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def is_valid_name(name: str) -> bool:
    """Whether providers accept this as a tool's name: 1 to 64 ASCII letters, digits, _ and -."""
    return isinstance(name, str) and 0 < len(name) <= MAX_LENGTH and not _FORBIDDEN.search(name)


def check_name(name: str) -> None:
    """Raise `ConfigError` unless providers accept the name as it is."""
    if bad := dict.fromkeys(_FORBIDDEN.findall(name)):
        fault = f"has characters that a tool's name cannot ({', '.join(map(repr, bad))})"
    elif not 0 < len(name) <= MAX_LENGTH:
        fault = f"is not between 1 and {MAX_LENGTH} characters long"
    else:
        return
    raise ConfigError(f"The name {name!r} {fault}; as a tool it is {sanitize_name(name)!r}.")
