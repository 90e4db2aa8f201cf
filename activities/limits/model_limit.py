"""A turn's calls to one model, kept within that model's limits."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from batonpass.activities.context.view import CHARS_PER_TOKEN, fixed_size, size_of
from batonpass.activities.limits.limiter import Limiter
from batonpass.agents.model import ModelReply, ModelRequest
from batonpass.types.errors import ModelError

POLL_SECONDS = 0.1


@contextmanager
def counted(limiter: Limiter, request: ModelRequest) -> Iterator[Callable[[ModelReply], None]]:
    """Count the model call that the block makes. It yields the function that takes the reply."""
    call = limiter.start(estimate_tokens(request) if limiter.limit.tokens_per_minute else 0)

    def record(reply: ModelReply) -> None:
        # Some servers report no usage, and then the estimate stands.
        limiter.used(call, reply.usage.input_tokens + reply.usage.output_tokens or call.tokens)

    try:
        yield record
    except ModelError as error:
        if error.rate_limited and error.retryable:
            limiter.refused(call, error.retry_after)
        raise
    finally:
        limiter.end(call)


async def wait_on_worker(limiter: Limiter) -> None:
    """Wait within the attempt, for a turn that would lose a paid reply if its attempt ended."""
    while obstacle := limiter.obstacle(None, has_waited=True):
        await asyncio.sleep(max(obstacle.seconds, POLL_SECONDS))


def estimate_tokens(request: ModelRequest) -> float:
    """The request's input tokens, roughly."""
    return (fixed_size(request) + sum(map(size_of, request.messages))) / CHARS_PER_TOKEN
