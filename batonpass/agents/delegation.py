"""The tools that bindings give a model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from pydantic import Field

from batonpass.agents.action import Action, Held
from batonpass.agents.bindings import Binding
from batonpass.agents.context import RunContext, seconds
from batonpass.agents.model import ToolSpec
from batonpass.agents.names import check_name, resolve_name
from batonpass.agents.own_parameters import (
    FILES_TO_PASS,
    OwnParameters,
    TaskText,
    offered_schema,
    optional,
)
from batonpass.types.requests import Ask
from batonpass.types.steps import Finish, HandOff, RunTasks

IN_BACKGROUND = "Give {} a task to do in the background. Its result comes later, as a message."


class BindingTool(Action):
    purpose: ClassVar[str]

    def __init__(self, binding: Binding) -> None:
        agent = binding.agent
        self.binding, self.approval = binding, binding.approval
        self.identity = f"{binding.kind}:{agent.name}"
        name = binding._name
        check_name(name)
        purpose = IN_BACKGROUND if binding.background else self.purpose
        description = f"{purpose.format(agent.name)} {agent.description}".strip()
        self.spec = ToolSpec(
            name,
            binding.tool_description or description,
            offered_schema(self.parameters, hidden=["artifacts"]),
        )
        self.approval.check(name, self.parameters.model_fields)


class Handoff(BindingTool):
    purpose = "Hand the conversation over to {}."

    class parameters(OwnParameters):
        ignored = ("task_id", "is_task_complete")
        input: str | None = optional("A note for the agent. It also sees this conversation.")

    def step(self, values: dict[str, Any], ctx: RunContext) -> HandOff:
        note = values.get("input")
        return HandOff(agent=self.binding.agent.name, input=note if note and note.strip() else None)


class Delegate(BindingTool):
    purpose = "Give {} a task, and get its answer."

    class parameters(OwnParameters):
        input: TaskText
        artifacts: list[str] | None = optional(FILES_TO_PASS)

    def spec_for(self, ctx: RunContext, held: Held) -> ToolSpec:
        if not held.files:
            return self.spec
        return replace(self.spec, parameters=offered_schema(self.parameters))

    def step(self, values: dict[str, Any], ctx: RunContext) -> RunTasks:
        assignment = self.binding._assign(values["input"], artifacts=values.get("artifacts") or [])
        return RunTasks(assignments=[assignment])


class Bidirectional(BindingTool):
    purpose = "Hand a task to {}, which returns it finished or with a question."

    class parameters(OwnParameters):
        ignored = ("is_task_complete",)
        input: TaskText
        task_id: str | None = Field(
            default=None, max_length=100, description="An earlier task's id, to go on with it."
        )
        artifacts: list[str] | None = Field(default=None, description="Names of artifacts to pass.")
        return_to_agent: str | None = Field(
            default=None, description="Who gets the finished task. Omit it to get it yourself."
        )

    def __init__(self, binding: Binding, siblings: Mapping[str, Binding]) -> None:
        super().__init__(binding)
        self.siblings = {
            name: each for name, each in siblings.items() if name != binding.agent.name
        }

    def spec_for(self, ctx: RunContext, held: Held) -> ToolSpec:
        schema = offered_schema(
            self.parameters,
            choices={"return_to_agent": self._receivers(ctx)},
            hidden=() if held.artifacts else ["artifacts"],
        )
        return replace(self.spec, parameters=schema)

    def _receivers(self, ctx: RunContext) -> list[str]:
        """Who can get the finished task: the delegator, the agents above it, and its others."""
        if self.binding.background:
            return [ctx.path[-1]]
        return list(dict.fromkeys([*reversed(ctx.path), *self.siblings]))

    def step(self, values: dict[str, Any], ctx: RunContext) -> RunTasks:
        assignment = self.binding._assign(
            values["input"], task_id=values["task_id"] or None, artifacts=values["artifacts"] or []
        )
        if wanted := values["return_to_agent"]:
            names = self._receivers(ctx)
            if not (name := resolve_name(wanted, names)):
                raise ValueError(
                    f"return_to_agent must be one of: {', '.join(names)}. "
                    "Call again without it to get the result yourself."
                )
            if name in ctx.path:
                assignment.return_to = name
            else:
                assignment.then = self.siblings[name]._assign("")
        return RunTasks(assignments=[assignment])

    async def gate(self, values: Mapping[str, Any], ctx: RunContext, key: str) -> Ask | None:
        ask = await super().gate(values, ctx, key)
        # Passing a task on is no way around the approval that its receiver needs.
        if then := self.step(dict(values), ctx).assignments[0].then:
            both = (self.binding, self.siblings[then.agent])
            if await both[1].approval.is_needed(values, ctx):
                return await guard_all([(each, dict(values)) for each in both], ctx) or ask
        return ask


async def guard_all(calls: list[tuple[Binding, dict[str, Any]]], ctx: RunContext) -> Ask | None:
    """The request for a step that reaches agents through bindings other than its own."""
    asks, approvers = [], []
    for binding, values in calls:
        if await binding.approval.is_needed(values, ctx):
            asks.append(
                (binding.approval, await binding.approval.prompt(binding.agent.name, values, ctx))
            )
            named = await binding.approval.who(binding.agent.name, values, ctx)
            approvers += [each for each in named if each not in approvers]
    if not asks:
        return None
    expiries = (seconds(approval.approval_expires_in) for approval, _ in asks)
    return Ask(
        kind="approval",
        prompt="\n".join(dict.fromkeys(prompt for _, prompt in asks)),
        expires_in=min(filter(None, expiries), default=None),
        approvers=approvers,
    )


class ReturnToDelegator(Action):
    class parameters(OwnParameters):
        ignored = ("task_id",)
        input: str = Field(description="Your result, your question or your work so far.")
        # A weak model copies the first value that the description names.
        is_task_complete: bool = Field(
            default=True,
            description="true if you have done the task. Otherwise you are resumed with an answer.",
        )
        artifacts: list[str] | None = Field(
            default=None, description="Names of artifacts to return. By default, all that you made."
        )

    spec = ToolSpec(
        "return_to_delegator",
        "Return the task to the agent that gave it to you.",
        offered_schema(parameters),
    )

    def spec_for(self, ctx: RunContext, held: Held) -> ToolSpec:
        schema = offered_schema(
            self.parameters,
            hidden=() if held.artifacts else ["artifacts"],
            required=["is_task_complete"],
        )
        return replace(self.spec, parameters=schema)

    def step(self, values: dict[str, Any], ctx: RunContext) -> Finish:
        return Finish(
            output=values["input"],
            status="done" if values["is_task_complete"] else "asking",
            artifacts=values["artifacts"],
        )
