"""Calling a model: one attempt at a time, so that Temporal alone retries."""

import asyncio
import logging
import random
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from math import ceil

from batonpass.activities.attempts import Attempt, backoff, non_retryable, retryable
from batonpass.activities.context.files import ShownFiles
from batonpass.activities.context.view import CHARS_PER_TOKEN
from batonpass.activities.limits.model_limit import counted, estimate_tokens, wait_on_worker
from batonpass.activities.limits.waiting import LimitedCall
from batonpass.activities.prices import no_price, priced
from batonpass.activities.runtime import LoadedAgent, Runtime
from batonpass.activities.streaming.reply import StreamedReply
from batonpass.activities.telemetry import spans
from batonpass.activities.turn_hooks import or_fail
from batonpass.agents.context import RunContext
from batonpass.agents.model import Model, ModelReply, ModelRequest
from batonpass.store.outages import StoreUnavailable
from batonpass.types.base import explain
from batonpass.types.caller import Caller
from batonpass.types.errors import ModelError
from batonpass.types.redaction import log_error
from batonpass.types.usage import Usage

logger = logging.getLogger("batonpass")

MAX_RETRY_AFTER = 3600
MAX_WAIT_BEFORE_FALLBACK = 60


@dataclass
class ModelCaller:
    """Makes the model calls of one attempt at a turn, and counts what they cost."""

    runtime: Runtime
    loaded: LoadedAgent
    caller: Caller
    ctx: RunContext
    models: Sequence[Model]
    attempt: Attempt
    seconds_left: float | None = None
    """What is left of the agent's `max_seconds`, if the workflow does not yet enforce it."""
    usage: Usage = field(default_factory=Usage)
    streamed: StreamedReply | None = None
    is_capped: bool = False
    """A `max_cost` covers these calls."""
    uncounted: str | None = None
    """If that cap could not count one of the calls: why."""

    def __post_init__(self) -> None:
        # A deploy may have shortened the list.
        self.rank = min(self.attempt.notes.get("model", 0), len(self.models) - 1)
        self.model = self.models[self.rank]
        self.files = ShownFiles(self.runtime.store, self.runtime.cache.file_memory)
        self._account = self.runtime.accounts.of(self.model)
        self._limited = LimitedCall(self._account.limiter, self.attempt, self.model.name)
        self._has_called = False

    async def check_limits(self) -> None:
        """Return if the model may be called now. If not, end the attempt, to wait or fall back."""
        if self._has_called:
            return await wait_on_worker(self._account.limiter)
        if not (obstacle := self._limited.obstacle()):
            return None
        if obstacle.is_refusal and self.rank + 1 < len(self.models):
            wait = max(self._limited.seconds_until_due(), self._account.limiter.asked_seconds)
            if self._account.is_unavailable or wait > MAX_WAIT_BEFORE_FALLBACK:
                raise self._fall_back(f"{self.model.name} {obstacle.reason}")
        await asyncio.sleep(0)  # Here the turn is cut off, if it has no seconds left.
        raise self._limited.wait(obstacle, at_most=self.seconds_left)

    async def complete(self, request: ModelRequest, *, is_turn: bool = True) -> ModelReply:
        """Call the model, and then the `after_turn` hooks. A summary's call is not a turn.

        Raises `ModelError` only if the context is too long, which compaction can mend.
        """
        await self._check_price()
        async with self.runtime.model_calls:
            if await self.attempt.may_be_given_up():
                message = f"{self.model.name} was not called: Temporal did not confirm this attempt"
                logger.warning("%s", message)
                raise retryable(message, 0, "NotConfirmed")
            await self.check_limits()
            started = time.monotonic()
            reply = await self._call(request, is_turn)
        self._count(reply.usage)
        self._account.is_unavailable = False
        await report_metrics(
            self.loaded,
            self.ctx,
            model_seconds=time.monotonic() - started,
            input_tokens=reply.usage.input_tokens,
            output_tokens=reply.usage.output_tokens,
            **spans.cost_of(reply.usage, "cost"),
        )
        await or_fail("after_turn hook", self.loaded.fire("after_turn", self.ctx, reply))
        return reply

    async def _call(self, request: ModelRequest, is_turn: bool) -> ModelReply:
        self._has_called = True
        self._limited.leave_line()
        try:
            with (
                counted(self._account.limiter, request) as count,
                spans.chat(self.caller, self.model, request) as record,
            ):
                ask = partial(self._ask, is_turn=is_turn)
                reply = await self.files.complete(self.model, request, ask)
                count(reply)
                record(reply)
        except ModelError as error:
            if error.context_overflow:
                raise
            raise self._failure(error, request.settings.max_attempts) from None
        except StoreUnavailable:
            raise
        except Exception as error:
            log_error(error, "The model %s raised something other than ModelError", self.model.name)
            raise non_retryable(f"{self.model.name}: {explain(error)}", "ModelError") from None
        return reply

    async def _ask(self, request: ModelRequest, is_turn: bool) -> ModelReply:
        streamed = self.streamed if is_turn else None
        with streamed.of(self.model, request) if streamed else nullcontext(request) as sent:
            try:
                reply = await self.model.complete(sent)
            except asyncio.CancelledError:
                if self.is_capped:
                    await self._count_estimate(request, streamed.cut_text() if streamed else "")
                raise
        tariff = await self.runtime.prices.of(self.model)
        return priced(reply, tariff, request.settings, is_turn=is_turn)

    async def _check_price(self) -> None:
        """Wait for the price only under a `max_cost`. Otherwise it is found during the call."""
        self.runtime.prices.look_up(self.model)
        if self.is_capped and not await self.runtime.prices.of(self.model):
            raise non_retryable(
                f"a max_cost applies here, but {no_price(self.model)}", "ConfigError"
            )

    def _count(self, usage: Usage) -> None:
        self.usage += usage
        if self.is_capped and usage.cost is None:
            self.uncounted = (
                f"a max_cost applies here, but {self.model.name} reported no usable count of tokens"
            )

    async def _count_estimate(self, request: ModelRequest, text: str) -> None:
        """A call that is stopped reports no tokens, and must not be a way around the cap."""
        tokens = Usage(
            input_tokens=ceil(estimate_tokens(request)),
            output_tokens=ceil(len(text) / CHARS_PER_TOKEN),
        )
        tariff = await self.runtime.prices.of(self.model)
        guess = priced(ModelReply(usage=tokens), tariff, request.settings, is_turn=False)
        self.usage += Usage(estimated_nanodollars=guess.usage.nanodollars)

    def _fall_back(self, cause: str) -> Exception:
        self._limited.leave_line()
        self.attempt.note(model=self.rank + 1, model_tries=0)
        fallback = self.models[self.rank + 1]
        return retryable(f"{cause} (next: {fallback.name})", 0, "ModelUnavailable")

    def _failure(self, error: ModelError, max_attempts: int) -> Exception:
        has_fallback = self.rank + 1 < len(self.models)
        if not error.retryable:
            if error.rate_limited and has_fallback:  # A spent quota is this model's alone.
                return self._fall_back(str(error))
            return non_retryable(str(error), "ModelError")
        # Counted apart from Temporal's attempts, since a worker's crash is not the model's fault.
        tries = self.attempt.notes.get("model_tries", 0) + 1
        self.attempt.note(model_tries=tries)
        jittered = backoff(tries) * random.uniform(0.75, 1)
        delay = jittered if error.retry_after is None else error.retry_after
        # A model that is known to be down gets one try, so that an outage does not slow every turn.
        hopeless = self._account.is_unavailable or delay > MAX_WAIT_BEFORE_FALLBACK
        if has_fallback and (hopeless or tries >= max_attempts):
            self._account.is_unavailable = True
            return self._fall_back(str(error))
        if tries < max_attempts:
            return retryable(str(error), min(delay, MAX_RETRY_AFTER), "ModelUnavailable")
        return non_retryable(f"{error} (attempts: {tries})", "ModelUnavailable")


async def report_metrics(loaded: LoadedAgent, ctx: RunContext, **metrics: float) -> None:
    for name, value in metrics.items():
        try:
            await loaded.fire("on_metric", ctx, name, value)
        except Exception as error:
            log_error(error, "The on_metric hook raised")
