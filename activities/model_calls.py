"""Calling a model: one attempt at a time, so that Temporal alone retries."""

import logging
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass

from batonpass.activities import telemetry
from batonpass.activities.attempts import Attempt, again, backoff, final
from batonpass.activities.runtime import Runtime, Served
from batonpass.agents.context import RunContext
from batonpass.agents.model import Model, ModelReply, ModelRequest
from batonpass.types.activities import Caller
from batonpass.types.base import explain
from batonpass.types.errors import ModelError

logger = logging.getLogger("batonpass")

MAX_RETRY_AFTER = 3600


@dataclass
class ModelCaller:
    runtime: Runtime
    served: Served
    caller: Caller
    ctx: RunContext
    models: Sequence[Model]
    attempt: Attempt

    def __post_init__(self) -> None:
        # Counted apart from Temporal's attempts, since a worker's crash is not the model's fault.
        self.failures = self.attempt.notes.get("model_failures", 0)
        each = self.served.agent.model_settings.max_attempts
        self.rank = min(self.failures // each, len(self.models) - 1)
        self.tries = self.failures + 1 - self.rank * each
        self.model = self.models[self.rank]

    async def complete(self, request: ModelRequest) -> ModelReply:
        """Raises `ModelError` only if the context is too long, which the turn can mend."""
        try:
            async with self.runtime.model_calls:
                started = time.monotonic()
                with telemetry.chat(self.caller, self.model, request) as record:
                    reply = await self.model.complete(request)
                    record(reply)
        except ModelError as error:
            if error.context_overflow:
                raise
            raise self._failure(error, request.settings.max_attempts) from None
        except Exception as error:
            logger.exception("The model %s raised something other than ModelError", self.model.name)
            raise final(f"{self.model.name}: {explain(error)}", "ModelError") from None
        await report_metrics(
            self.served,
            self.ctx,
            model_seconds=time.monotonic() - started,
            input_tokens=reply.usage.input_tokens,
            output_tokens=reply.usage.output_tokens,
        )
        return reply

    def _failure(self, error: ModelError, max_attempts: int) -> Exception:
        if not error.retryable:
            return final(str(error), "ModelError")
        self.attempt.note(model_failures=self.failures + 1)
        if self.tries < max_attempts:
            jittered = backoff(self.tries) * random.uniform(0.75, 1)
            delay = jittered if error.retry_after is None else error.retry_after
            return again(str(error), min(delay, MAX_RETRY_AFTER), "ModelUnavailable")
        if self.rank + 1 < len(self.models):
            return again(
                f"{error} (next: {self.models[self.rank + 1].name})", 0, "ModelUnavailable"
            )
        return final(f"{error} (attempts: {self.failures + 1})", "ModelUnavailable")


async def report_metrics(served: Served, ctx: RunContext, **metrics: float) -> None:
    for name, value in metrics.items():
        try:
            await served.fire("on_metric", ctx, name, value)
        except Exception:
            logger.exception("The on_metric hook raised")
