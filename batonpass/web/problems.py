"""What went wrong, as an HTTP status, a code for programs and a sentence for people."""

import logging
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from temporalio.service import RPCError, RPCStatusCode

from batonpass import BatonpassError, ConfigError, NoWorker, Refused, RunNotFound
from batonpass.store import StoreUnavailable
from batonpass.types.redaction import redact, redacted_traceback

logger = logging.getLogger("batonpass.web")

_TEMPORAL_IS_DOWN = (
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.RESOURCE_EXHAUSTED,
    RPCStatusCode.UNKNOWN,  # A connection that breaks during a call
)


class Problem(Exception):
    """Raise it anywhere in a request, and it becomes the response."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code, self.message = status, code, message

    @property
    def body(self) -> dict[str, str]:
        return {"error": self.code, "message": self.message}


EXPECTED = (Problem, BatonpassError, RPCError, HTTPException, RequestValidationError)
"""The exceptions that are no bug of ours."""


def no_run(id: str) -> Problem:
    """The one reply for a run that does not exist and for one that the caller may not see."""
    return Problem(404, "no_run", f"There is no run {id!r}, or its retention has passed.")


def problem_of(error: Exception, *, reading: bool = False) -> Problem:
    """A refusal of a command is a conflict. When only `reading`, it can only be bad input."""
    match error:
        case Problem():
            return error
        case RequestValidationError():
            return Problem(422, "invalid", describe_invalid(error.errors()))
        case HTTPException():
            code = "too_large" if error.status_code == 413 else HTTPStatus(error.status_code).name
            return Problem(error.status_code, code.lower(), str(error.detail))
        case RunNotFound():
            return Problem(404, "no_run", str(error))
        case Refused() if reading:
            return Problem(422, "invalid", str(error))
        case Refused():
            return Problem(409, "refused", str(error))
        case NoWorker():
            return Problem(503, "no_worker", str(error))
        case StoreUnavailable():
            logger.warning("%s", error)  # It names the database, which callers need not know.
            return Problem(503, "store_unavailable", "The store does not answer. Try again.")
        case RPCError() if error.status in _TEMPORAL_IS_DOWN:
            logger.warning("Temporal does not answer: %s", error.message)
            return temporal_is_down()
        case RPCError() if error.status == RPCStatusCode.INVALID_ARGUMENT:
            return Problem(422, "invalid", f"Temporal refused: {error.message}")
        case RPCError():
            return Problem(502, "temporal_refused", f"Temporal refused: {error.message}")
        case BatonpassError():
            logger.error("%s", cause := redact(str(error)))
            code = "misconfigured" if isinstance(error, ConfigError) else "failed"
            return Problem(500, code, cause)
    logger.error("A request failed.\n%s", redacted_traceback(error))
    return Problem(500, "internal", "Something went wrong here. The server's log has the cause.")


def for_customer(problem: Problem) -> Problem:
    """A fault on our side may name task queues, keys and servers, so only the log has its cause."""
    if problem.status < 500:
        return problem
    logger.warning("A chat was told to try again: %s", problem.message)
    return Problem(problem.status, problem.code, "The chat is not available. Try again later.")


def temporal_is_down() -> Problem:
    message = "The Temporal server does not answer. Runs go on once it is back, so try again."
    return Problem(503, "temporal_unavailable", message)


def describe_invalid(errors: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's errors as one line, without the values."""
    causes = []
    for error in list(errors)[:10]:
        place = ".".join(map(str, error["loc"])).removeprefix("body.").removeprefix("query.")
        causes.append(": ".join(filter(None, [place, error["msg"].removeprefix("Value error, ")])))
    return "; ".join(causes).encode(errors="replace").decode()[:2000]
