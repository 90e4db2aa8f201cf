"""The tools that bindings give a model."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, Field

from batonpass.agents.action import Action, Parameters, schema_of
from batonpass.agents.bindings import Binding
from batonpass.agents.context import RunContext, seconds
from batonpass.agents.model import ToolSpec
from batonpass.agents.names import check_name, resolve_name, sanitize_name
from batonpass.types.requests import Ask
from batonpass.types.steps import Finish, HandOff, RunTasks


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text


Brief = Annotated[
    str,
    AfterValidator(_not_blank),
    Field(description="All that the agent needs to know. It cannot see this conversation."),
]


class Bound(Action):
    prefix: ClassVar[str] = "handoff_to_"
    purpose: ClassVar[str]

    def __init__(self, binding: Binding) -> None:
        agent = binding.agent
        self.binding, self.approval = binding, binding.approval
        self.identity = f"{binding.kind}:{agent.name}"
        name = binding.tool_name or sanitize_name(agent.name, self.prefix)
        check_name(name)
        description = f"{self.purpose.format(agent.name)} {agent.description}".strip()
        self.spec = ToolSpec(
            name, binding.tool_description or description, schema_of(self.parameters)
        )
        self.approval.check(name, self.parameters.model_fields)


class Handoff(Bound):
    purpose = "Hand the conversation over to {}."
    parameters = Parameters

    def step(self, values: dict[str, Any], ctx: RunContext) -> HandOff:
        return HandOff(agent=self.binding.agent.name)


class Delegate(Bound):
    prefix = ""
    purpose = "Give {} a task, and get its answer."

    class parameters(Parameters):
        input: Brief

    def step(self, values: dict[str, Any], ctx: RunContext) -> RunTasks:
        return RunTasks(assignments=[self.binding._assign(values["input"])])


class Bidirectional(Bound):
    purpose = "Hand a task to {}, which returns it finished or with a question."

    class parameters(Parameters):
        input: Brief
        task_id: str | None = Field(
            default=None, max_length=100, description="An earlier task's id, to go on with it."
        )
        artifacts: list[str] | None = Field(default=None, description="Names of artifacts to pass.")
        return_to_agent: str | None = Field(
            default=None, description="Who gets the finished task. By default, you."
        )

    def __init__(self, binding: Binding, siblings: Mapping[str, Binding]) -> None:
        super().__init__(binding)
        self.siblings = {
            name: each for name, each in siblings.items() if name != binding.agent.name
        }

    def step(self, values: dict[str, Any], ctx: RunContext) -> RunTasks:
        assignment = self.binding._assign(
            values["input"], task_id=values["task_id"] or None, artifacts=values["artifacts"] or []
        )
        if wanted := values["return_to_agent"]:
            names = list(dict.fromkeys([*reversed(ctx.path), *self.siblings]))
            if not (name := resolve_name(wanted, names)):
                raise ValueError(f"return_to_agent must be one of: {', '.join(names)}")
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
    asks = []
    for binding, values in calls:
        if await binding.approval.is_needed(values, ctx):
            asks.append(
                (binding.approval, await binding.approval.prompt(binding.agent.name, values, ctx))
            )
    if not asks:
        return None
    expiries = (seconds(approval.approval_expires_in) for approval, _ in asks)
    return Ask(
        kind="approval",
        prompt="\n".join(dict.fromkeys(prompt for _, prompt in asks)),
        expires_in=min(filter(None, expiries), default=None),
    )


class ReturnToDelegator(Action):
    class parameters(Parameters):
        input: str = Field(description="Your result, your question or your work so far.")
        is_task_complete: bool = Field(
            description="False if you need an answer. You will then be resumed with it."
        )
        artifacts: list[str] | None = Field(
            default=None, description="Names of artifacts to return. By default, all that you made."
        )

    spec = ToolSpec(
        "return_to_delegator",
        "Return the task to the agent that gave it to you.",
        schema_of(parameters),
    )

    def step(self, values: dict[str, Any], ctx: RunContext) -> Finish:
        return Finish(
            output=values["input"],
            status="done" if values["is_task_complete"] else "asking",
            artifacts=values["artifacts"],
        )
