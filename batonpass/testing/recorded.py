"""An exported run as a regression test."""

import os
from typing import Any

from batonpass.agents.agent import Agent
from batonpass.agents.model import Model
from batonpass.backtest import Backtest, Trial
from batonpass.types.errors import Refused
from batonpass.worker.plugin import Plugin


async def rerun(
    path: str | os.PathLike[str],
    app: Agent | Plugin,
    *,
    model: str | Model | None = "recorded",
    at: int | None = None,
    **options: Any,
) -> Trial:
    """Run today's agents on an exported run, with its recorded tool results. No tool runs.

    By default the model's replies are the recorded ones too, so no key is needed. Name a `model`
    to call that one, or pass None for the agents' own. `options` are those of `Backtest`.
    """
    if not os.path.isfile(path):  # noqa: PTH113
        raise Refused(f"There is no file {path}. Write it with `batonpass export`.")
    backtest = Backtest([app] if isinstance(app, Agent) else app, **options)
    [run] = (await backtest.run([path], model=model, at=at)).runs
    if run.error:
        raise Refused(run.error)
    return run.trials[0]
