"""The exceptions that users see. Each message names the cause and, if there is one, the remedy."""


class BatonpassError(Exception):
    """The base of all the exceptions that batonpass raises."""


class ConfigError(BatonpassError):
    """A mistake in a definition or a setting."""


class Refused(BatonpassError):
    """The operation was not carried out, and nothing has changed."""


class RunNotFound(Refused):
    """No run has this id, or its retention has passed."""


class MovedOn(Refused):
    """A stopped run was not retried, because its conversation has gone on without it."""


class RunFailed(BatonpassError):
    """The run failed, was cancelled or was terminated. It can be retried.

    `status` says which: "failed", "cancelled" or "terminated". The message has the reason.
    """

    def __init__(self, message: str, status: str = "failed") -> None:
        super().__init__(message)
        self.status = status


class ModelError(BatonpassError):
    """A model call failed. Models raise this and never retry: Temporal does.

    With `retryable`, `rate_limited` slows the worker's other calls to the model, as a 429 does.
    Without, it means a quota that waiting does not restore, and a fallback model is tried at once.
    """

    def __init__(
        self,
        message: str,
        *,
        retryable: bool = False,
        retry_after: float | None = None,
        context_overflow: bool = False,
        rate_limited: bool = False,
    ) -> None:
        super().__init__(message)
        self.retryable = retryable
        self.retry_after = retry_after
        self.context_overflow = context_overflow
        self.rate_limited = rate_limited
