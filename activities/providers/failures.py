"""Turns what a provider says went wrong into a `ModelError` that says what to do next."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from batonpass.types.base import shorten
from batonpass.types.errors import ModelError

# Each host has its own words for a conversation that does not fit the model's context.
_OVERFLOW = re.compile(
    "|".join(
        [
            "context[_ ](length|window|size|limit)[_ ](has been |is |was )?exceeded",
            "exceed(s|ed)? (the |this )?(model.s )?(available |max |maximum )?context",
            "max(imum)? (context|prompt) length",
            "(prompt|input) (is )?too long",
            "exceeds the maximum number of tokens allowed",
            "input tokens exceed the configured limit",
            "reduce the length of the messages",
            "longer than the (model.s context length|maximum model length)",
            "too large for model with",
            "exceeded model token limit",
            "prompt exceeds max length",
            "range of input length should be",
            "`inputs` tokens . `max_new_tokens` must be",
        ]
    ),
    re.IGNORECASE,
)
# Spent credit, and a quota that is daily or zero, come as 429 too, but waiting does not help.
_SPENT_CREDIT = re.compile(
    "insufficient_quota|credit_balance_exhausted|billing_hard_limit_reached"
    "|(spend|usage)_limit_(exceeded|reached)"
)
_SPENT_QUOTA = re.compile(
    r"quotaId\W+\w*PerDay|quotaValue\W+0\b|limit: 0(?![.\d]*\d)|free-models-per-day"
)
# Groq answers 400 when the model wrote a call that it cannot parse. The next attempt may be fine.
_BAD_OUTPUT = ("tool_use_failed", "output_parse_failed", "json_validate_failed")
# Gemini's RetryInfo, and sentences such as "Please try again in 1m2.5s".
_WAIT = re.compile(
    r"(?:retryDelay\W+|(?:try again|retry) (?:in|after) )((?:[\d.]+ ?(?:ms|h|m(?!illi)|s))+)", re.I
)
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
# An error inside a stream has no status, only a type or a code.
_PERMANENT_KIND = re.compile(
    "invalid|authentication|permission|not_found|billing|too_large|policy|mismatch"
)


def from_response(response: httpx.Response, body: str) -> ModelError:
    """The failure in a response that holds no reply."""
    error = _error_in(body)
    if response.is_success:
        if error:
            return from_event(error, retry_after=_retry_after(response.headers))
        kind = response.headers.get("content-type", "no content type")
        return ModelError(
            f"the reply is {kind}, not a stream of events or a JSON object. Check the base URL.",
            retryable=True,
        )
    return from_status(
        response.status_code, error or body or response.reason_phrase, response.headers
    )


def from_status(status: int, error: Any, headers: Mapping[str, str]) -> ModelError:
    """The failure that an HTTP status stands for. `error` is the body, or the error in it."""
    wait = _retry_after(headers)
    # OpenRouter's 402 passes only when it says how long to wait.
    transient = _is_transient(status) or (status == 402 and wait is not None)
    advice = headers.get("x-should-retry", "")
    retryable = {"true": True, "false": False}.get(advice, transient)
    return _classify(f"HTTP {status}", error, retryable, wait, rate_limited=status == 429)


def from_event(error: Any, retry_after: float | None = None) -> ModelError:
    """The failure in an error object that came with status 200."""
    fields = error if isinstance(error, dict) else {}
    code = str(fields.get("code"))
    if re.fullmatch("[45][0-9][0-9]", code):
        retryable = _is_transient(int(code))
    else:
        retryable = not _PERMANENT_KIND.search(f"{code} {fields.get('type')}")
    rate_limited = code == "429" or "rate_limit" in f"{code} {fields.get('type')}"
    return _classify("the reply failed", error, retryable, retry_after, rate_limited=rate_limited)


def cut_short() -> ModelError:
    return ModelError("the stream ended before the reply was complete", retryable=True)


def stopped(reason: object) -> ModelError:
    """The failure for a finish reason that means an error, or that we do not know."""
    return ModelError(f"the reply stopped with {reason!r}", retryable=True)


def out_of_context() -> ModelError:
    return ModelError("the reply ran into the end of the context", context_overflow=True)


def for_history(source: str, redacted: str, error: ModelError) -> ModelError:
    """The same failure as one short printable line, which starts with where it happened."""
    line = "".join(filter(str.isprintable, shorten(" ".join(redacted.split()), 1500)))
    return ModelError(
        f"{source}: {line}",
        retryable=error.retryable,
        retry_after=error.retry_after,
        context_overflow=error.context_overflow,
        rate_limited=error.rate_limited,
    )


def _classify(
    what: str, error: Any, retryable: bool, wait: float | None, *, rate_limited: bool
) -> ModelError:
    everything = json.dumps(error, default=str)
    message = error
    if isinstance(error, dict):
        message = error.get("message") or everything
        if error.get("code") in _BAD_OUTPUT:
            return ModelError(f"{what}: {message}", retryable=True)
        # OpenRouter's own message is only "Provider returned error".
        if isinstance(details := error.get("metadata"), dict) and details.get("raw"):
            message = f"{message}: {details['raw']}"
    overflow = bool(_OVERFLOW.search(everything))
    may_pass = retryable and not overflow and not _SPENT_CREDIT.search(everything)
    return ModelError(
        f"{what}: {message}",
        retryable=may_pass and not _SPENT_QUOTA.search(everything),
        retry_after=_wait_in(everything) if wait is None else wait,
        context_overflow=overflow,
        rate_limited=rate_limited and may_pass,
    )


def _wait_in(text: str) -> float | None:
    found = _WAIT.search(text)
    parts = re.findall(r"(\d{1,9}(?:\.\d+)?) ?(ms|h|m|s)", found[1].lower()) if found else []
    return sum(float(number) * _SECONDS[unit] for number, unit in parts) if parts else None


def _is_transient(status: int) -> bool:
    return status in (408, 409, 429) or status >= 500


def _error_in(body: str) -> Any:
    try:
        parsed = json.loads(body)
    except (ValueError, RecursionError):
        return None
    if isinstance(parsed, list) and parsed:  # Gemini wraps its errors in a list.
        parsed = parsed[0]
    return parsed.get("error") if isinstance(parsed, dict) else None


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for header, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if 0 <= (seconds := float(headers[header]) / per_second) < math.inf:
                return seconds
    with suppress(KeyError, ValueError, OverflowError):
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
