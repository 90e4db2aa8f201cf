"""Users' code around a model call. If it raises, the run fails."""

from collections import defaultdict
from collections.abc import Awaitable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from batonpass.activities.attempts import non_retryable
from batonpass.activities.context.view import View
from batonpass.activities.runtime import LoadedAgent
from batonpass.agents.context import RunContext
from batonpass.agents.model import ModelRequest
from batonpass.types.base import explain
from batonpass.types.messages import AssistantMessage, Message
from batonpass.types.redaction import log_error

T = TypeVar("T")


async def or_fail(what: str, work: Awaitable[T]) -> T:
    try:
        return await work
    except Exception as error:
        log_error(error, "The %s raised", what)
        # Bulk retry looks for these words, to leave out the runs that a hook stopped.
        raise non_retryable(f"its {what} raised {explain(error)}", type(error).__name__) from None


async def before_turn(loaded: LoadedAgent, ctx: RunContext, request: ModelRequest) -> ModelRequest:
    """The request as the `before_turn` hooks want it sent."""
    changed: ModelRequest | None = await or_fail(
        "before_turn hook", loaded.fire("before_turn", ctx, request)
    )
    if changed is None or changed is request:
        return request
    if wrong := [each for each in changed.messages if not isinstance(each, Message)]:
        raise non_retryable(
            f"its before_turn hook returned a request with a {type(wrong[0]).__name__} among its "
            "messages. Use UserMessage, AssistantMessage and ToolResult from batonpass.types.",
            "TypeError",
        )
    # The view pairs calls with results again, in case the hook dropped one of them.
    messages = View().of(list(_without_stale_state(changed.messages, request.messages)))
    return replace(changed, messages=messages, memo=request.memo, context=ctx)


def _without_stale_state(
    messages: Sequence[Message], originals: Sequence[Message]
) -> Iterator[Message]:
    """Drop `native` from the replies that a hook has changed.

    It is the provider's own record of the reply, and would be sent instead of the changed text.
    """
    replies = defaultdict(list)
    for each in originals:
        if each.role == "assistant" and each.native:
            replies[_wording(each)].append(each)
    for each in messages:
        if each.role == "assistant" and each.native and each not in replies[_wording(each)]:
            each = each.model_copy(update={"native": None})
        yield each


def _wording(reply: AssistantMessage) -> tuple[str, ...]:
    return reply.text, *(call.id for call in reply.calls)
