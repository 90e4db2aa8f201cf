"""The tools that an agent with background tasks is offered."""

from typing import Any

from pydantic import Field

from batonpass.agents.action import Action
from batonpass.agents.context import RunContext
from batonpass.agents.model import ToolSpec
from batonpass.agents.own_parameters import OwnParameters, offered_schema
from batonpass.types.steps import CheckTask


class LookAtTask(Action):
    class parameters(OwnParameters):
        task_id: str = Field(max_length=200, description="The id that you got when it began.")

    spec = ToolSpec(
        "check_task",
        "See how a background task stands. Only if asked: its result reaches you by itself.",
        offered_schema(parameters),
    )

    def step(self, values: dict[str, Any], ctx: RunContext) -> CheckTask:
        return CheckTask(task_id=values["task_id"])


class CancelTask(LookAtTask):
    spec = ToolSpec(
        "cancel_task",
        "Stop a background task. What it has already done is not undone.",
        offered_schema(LookAtTask.parameters),
    )

    def step(self, values: dict[str, Any], ctx: RunContext) -> CheckTask:
        return CheckTask(task_id=values["task_id"], cancel=True)
