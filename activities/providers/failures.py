"""Turns what a provider says went wrong into a `ModelError` that says what to do next."""

import json
import math
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from batonpass.types.errors import ModelError

_OVERFLOW = re.compile(
    "context_length_exceeded|prompt is too long|maximum context length|exceeds the context window"
    "|exceeds the available context size|exceeds the maximum number of tokens allowed"
    "|exceed context limit",
    re.IGNORECASE,
)
# These come as 429, like a rate limit, but waiting does not help.
_NO_CREDIT = re.compile(
    "insufficient_quota|credit_balance_exhausted|spend_limit_exceeded|enforced_spend_limit_reached"
)
# An error inside a stream has no status, only a type or a code.
_PERMANENT_KIND = re.compile(
    "invalid|authentication|permission|not_found|billing|too_large|policy|mismatch"
)


def from_response(response: httpx.Response, body: str) -> ModelError:
    """The failure in a response that is not a stream of events."""
    error = _error_in(body)
    wait = _retry_after(response.headers)
    if response.is_success:
        if error:
            return from_event(error, retry_after=wait)
        kind = response.headers.get("content-type", "no content type")
        return ModelError(
            f"the reply is {kind}, not a stream of events. Check the base URL.", retryable=True
        )
    status = response.status_code
    # OpenRouter's 402 passes only when it says how long to wait.
    transient = _is_transient(status) or (status == 402 and wait is not None)
    advice = response.headers.get("x-should-retry", "")
    retryable = {"true": True, "false": False}.get(advice, transient)
    return _classify(f"HTTP {status}", error or body or response.reason_phrase, retryable, wait)


def from_event(error: Any, retry_after: float | None = None) -> ModelError:
    """The failure in an error object that came with status 200."""
    fields = error if isinstance(error, dict) else {}
    code = str(fields.get("code"))
    if re.fullmatch("[45][0-9][0-9]", code):
        retryable = _is_transient(int(code))
    else:
        retryable = not _PERMANENT_KIND.search(f"{code} {fields.get('type')}")
    return _classify("the reply failed", error, retryable, retry_after)


def cut_short() -> ModelError:
    return ModelError("the stream ended before the reply was complete", retryable=True)


def _classify(what: str, error: Any, retryable: bool, wait: float | None) -> ModelError:
    everything = json.dumps(error)
    message = error
    if isinstance(error, dict):
        message = error.get("message") or everything
        # OpenRouter's own message is only "Provider returned error".
        if isinstance(details := error.get("metadata"), dict) and details.get("raw"):
            message = f"{message}: {details['raw']}"
    overflow = bool(_OVERFLOW.search(everything))
    return ModelError(
        f"{what}: {message}",
        retryable=retryable and not overflow and not _NO_CREDIT.search(everything),
        retry_after=wait,
        context_overflow=overflow,
    )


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


def _retry_after(headers: httpx.Headers) -> float | None:
    for header, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if 0 <= (seconds := float(headers[header]) / per_second) < math.inf:
                return seconds
    with suppress(KeyError, ValueError, OverflowError):
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
