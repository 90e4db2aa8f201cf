"""The models of one turn, where an agent's model is a function of the run's context."""

from collections.abc import Sequence
from typing import cast

from batonpass.activities.attempts import Attempt, backoff, non_retryable, retryable
from batonpass.activities.providers import PROVIDERS
from batonpass.activities.runtime import Runtime
from batonpass.agents.agent import Agent
from batonpass.agents.context import RunContext
from batonpass.agents.invoke import invoke
from batonpass.agents.model import Model, ModelFunction, is_model_function
from batonpass.types.base import explain
from batonpass.types.errors import ModelError
from batonpass.types.redaction import log_error


async def choose_models(
    runtime: Runtime,
    agent: Agent,
    choices: Sequence[Model | ModelFunction],
    ctx: RunContext,
    attempt: Attempt,
) -> list[Model]:
    """The choices, with each function replaced by the model that it returns for this run."""
    models = []
    for choice in choices:
        if is_model_function(choice):
            models.append(_as_model(runtime, await _call(choice, agent, ctx, attempt)))
        else:
            models.append(cast(Model, choice))
    return models


def _as_model(runtime: Runtime, returned: object) -> Model:
    if isinstance(returned, Model):
        # The runtime is not told of it, or another tenant's run could use it by its name.
        return returned
    if isinstance(returned, str) and returned.strip().partition(":")[0] in PROVIDERS:
        return runtime.model(returned)
    # The value is not quoted, since it may be a key.
    raise non_retryable(
        f"its model function returned a {type(returned).__name__} that is neither a model object "
        f"nor PROVIDER:MODEL, with one of: {', '.join(PROVIDERS)}",
        "ConfigError",
    )


async def _call(function: ModelFunction, agent: Agent, ctx: RunContext, attempt: Attempt) -> object:
    try:
        return await invoke(function, ctx)
    except Exception as error:
        cause = f"its model function raised {explain(error)}"
        if isinstance(error, ModelError) and error.retryable:
            tries = attempt.notes.get("choice_tries", 0) + 1
            attempt.note(choice_tries=tries)
            if tries < agent.model_settings.max_attempts:
                raise retryable(cause, backoff(tries), "ModelUnavailable") from None
        log_error(error, "The model function of %s raised", agent.name)
        raise non_retryable(cause, type(error).__name__) from None
