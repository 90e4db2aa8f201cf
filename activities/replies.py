"""From a model's reply to a turn's result: the steps to take, the answer, or a correction."""

from collections.abc import Mapping, Sequence
from itertools import takewhile

from batonpass.activities.context.view import OURS
from batonpass.activities.runtime import LoadedAgent
from batonpass.activities.steps import steps_for
from batonpass.agents.action import Action
from batonpass.agents.context import RunContext
from batonpass.agents.model import ModelReply
from batonpass.agents.output import OutputType
from batonpass.types.artifacts import as_text
from batonpass.types.base import explain
from batonpass.types.messages import AssistantMessage, Entry, UserMessage
from batonpass.types.steps import Finish
from batonpass.types.turns import TurnInput, TurnResult

ANSWER_ATTEMPTS = 3
STOPS = {"length": "was cut at the limit of output tokens", "refusal": "was a refusal"}
EMPTY_REPLY = "Your reply was empty. Give your answer, or call a tool."


async def read_reply(
    loaded: LoadedAgent,
    actions: Mapping[str, Action],
    ctx: RunContext,
    turn: TurnInput,
    transcript: Sequence[Entry],
    reply: ModelReply,
    model: str,
) -> TurnResult:
    calls = [
        call.model_copy(update={"id": f"{turn.turn}.{position}"})
        for position, call in enumerate(reply.calls, 1)
    ]
    text = "" if reply.text is None else as_text(reply.text)
    message = AssistantMessage(
        agent=ctx.agent, model=model, text=text, calls=calls, native=reply.native
    )
    result = TurnResult(entries=[message])
    stopped = f"The reply of {ctx.agent} {STOPS[reply.stop]}" if reply.stop in STOPS else None
    if calls:
        result.steps = await steps_for(loaded, actions, ctx, calls, stopped)
    if stopped and (not calls or reply.stop == "refusal"):
        result.steps.append(Finish(output=text, status="incomplete", reason=stopped))
    elif _is_empty(message):
        _ask_again(transcript, result, model)
    elif not calls:
        _conclude(loaded.output_for(turn.caller), text, transcript, result)
    return result


def _is_empty(entry: Entry) -> bool:
    return isinstance(entry, AssistantMessage) and not entry.calls and not entry.text.strip()


def _ask_again(transcript: Sequence[Entry], result: TurnResult, model: str) -> None:
    """The same request would often get the same empty reply, so the model is told of it."""
    result.entries.append(UserMessage(text=EMPTY_REPLY, by=OURS))
    replies = (entry for entry in reversed(transcript) if entry.role == "assistant")
    if _is_last_attempt(len(list(takewhile(_is_empty, replies)))):
        result.failure = f"{model} gave {ANSWER_ATTEMPTS} empty replies in a row"


def _conclude(
    output: OutputType | None, text: str, transcript: Sequence[Entry], result: TurnResult
) -> None:
    try:
        result.steps = [Finish(output=output.read(text) if output else text)]
    except Exception as error:
        problem = explain(error)
        correction = f"Your answer does not fit the required JSON Schema: {problem}. Answer again."
        result.entries.append(UserMessage(text=correction, by=OURS))
        said = (entry for entry in reversed(transcript) if isinstance(entry, UserMessage))
        ours = takewhile(lambda message: message.by == OURS, said)
        if _is_last_attempt(sum(message.text != EMPTY_REPLY for message in ours)):
            result.failure = f"{ANSWER_ATTEMPTS} answers did not fit output_type: {problem}"


def _is_last_attempt(earlier: int) -> bool:
    # The remainder, so that a retried run has as many attempts again.
    return (earlier + 1) % ANSWER_ATTEMPTS == 0
