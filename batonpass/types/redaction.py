"""Taking credentials out of an error's text, before a model, a history or a log gets it."""

import logging
import re
import traceback

MASK = "***"

_NAME = r"(?:pass(?:word|wd|phrase)|pwd|secret|token|(?:api|access|account|secret)[_-]?key)"
_QUOTED = r"""b?'(?:[^'\\\n]|\\.){0,4000}'|b?"(?:[^"\\\n]|\\.){0,4000}\""""
# Each pattern's first group is kept, and the rest of the match is masked.
_CREDENTIALS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        # postgresql://app:SECRET@host, where the password may itself hold "@" or "/".
        r"(://[^\s:/@]{0,200}:)(?!\d{1,5}(?:[/?#]|\s))\S{1,4000}(?=@)",
        # password=SECRET, as in a query, a connection string, a repr or the environment.
        rf"({_NAME} ?= ?)(?:{_QUOTED}|\{{[^}}\n]{{0,4000}}\}}|[^\s&;'\"]+)",
        # 'password': 'SECRET', as in JSON or a dict.
        rf"({_NAME}['\"]?: ?)(?:{_QUOTED})",
        # password: SECRET. A plain word is left, since "password: too short" is a message.
        rf"({_NAME}: ?)(?![a-z]+[.,;]?(?:\s|$))[^\s'\"]+",
        # --password SECRET, also in the list that a failed subprocess quotes.
        rf"(--[a-z-]{{0,20}}{_NAME}(?: |', '))[^\s']+",
        r"(authorization['\"]?[:=] ?b?['\"]?(?:bearer|basic|token) )[^\s'\"]+",
        r"(\bbearer )[\w.~+/=-]{16,}",
    )
]


def redact(text: str) -> str:
    """The text, with a mask wherever its form shows a password, a token or a key."""
    for pattern in _CREDENTIALS:
        text = pattern.sub(rf"\1{MASK}", text)
    return text


def redacted_traceback(error: BaseException) -> str:
    """For a log, in place of `exc_info`, which would print the exception's text as it is."""
    return redact("".join(traceback.format_exception(error)).rstrip())


def log_error(error: BaseException, message: str, *args: object) -> None:
    """In place of `logger.exception`."""
    trace = redacted_traceback(error)
    logging.getLogger("batonpass").error(f"{message}\n%s", *args, trace, stacklevel=2)
