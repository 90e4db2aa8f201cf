"""The tools that a team gives its leader: `task` for one member, `plan` for a graph."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any, ClassVar

from pydantic import Field

from batonpass.agents.action import Action, Held
from batonpass.agents.bindings import Binding
from batonpass.agents.context import RunContext
from batonpass.agents.delegation import guard_all
from batonpass.agents.model import ToolSpec
from batonpass.agents.names import resolve_name
from batonpass.agents.own_parameters import (
    FILES_TO_PASS,
    OwnParameters,
    TaskText,
    offered_schema,
    optional,
)
from batonpass.types.base import shorten
from batonpass.types.requests import Ask
from batonpass.types.steps import RunTasks

MAX_PLAN = 1000


class TeamTool(Action):
    tool_name: ClassVar[str]
    purpose: ClassVar[str]

    def __init__(self, members: Mapping[str, Binding]) -> None:
        self.members = members
        roster = (
            ": ".join(filter(None, [f"- {name}", each.tool_description or each.agent.description]))
            for name, each in members.items()
        )
        description = "\n".join([f"{self.purpose} The team:", *roster])
        self.spec = ToolSpec(self.tool_name, description, self._schema(hidden=["artifacts"]))

    def spec_for(self, ctx: RunContext, held: Held) -> ToolSpec:
        return replace(self.spec, parameters=self._schema(hidden=[])) if held.files else self.spec

    def _schema(self, hidden: list[str]) -> dict[str, Any]:
        choices = {"agent": [*self.members]}
        return offered_schema(self.parameters, choices=choices, hidden=hidden, required=["agent"])

    @property
    def has_approvers(self) -> bool:
        return any(each.approval.approvers for each in self.members.values())

    def member(self, name: str | None) -> Binding:
        """The member of this name. In a team of one, the name may be left out."""
        if not name and len(self.members) == 1:
            return next(iter(self.members.values()))
        if found := resolve_name(name or "", self.members):
            return self.members[found]
        fault = (
            f"{shorten(name, 200)!r} is not in the team"
            if name
            else "agent must name a member of the team"
        )
        raise ValueError(
            f"{fault}, which is: {', '.join(self.members)}. Set agent to one of these."
        )

    async def gate(self, values: Mapping[str, Any], ctx: RunContext, key: str) -> Ask | None:
        step = self.step(dict(values), ctx)
        assert isinstance(step, RunTasks)
        calls = [(self.members[each.agent], {"input": each.input}) for each in step.assignments]
        ask = await guard_all(calls, ctx)
        if ask and not step.is_plan and (member := calls[0][0]).approval.allow_always:
            ask.always_key = f"{key}:{member.agent.name}"
        return ask


class GiveTask(TeamTool):
    tool_name = "task"
    purpose = "Give a task to a member of your team, and get its answer."

    class parameters(OwnParameters):
        agent: str | None = optional("The member's name.")
        prompt: TaskText
        artifacts: list[str] | None = optional(FILES_TO_PASS)

    def step(self, values: dict[str, Any], ctx: RunContext) -> RunTasks:
        member, artifacts = self.member(values.get("agent")), values.get("artifacts") or []
        return RunTasks(assignments=[member._assign(values["prompt"], artifacts=artifacts)])


class PlannedTask(OwnParameters):
    id: str = Field(min_length=1, max_length=100)
    agent: str | None = optional("The member's name.")
    prompt: TaskText
    depends_on: list[str] = Field(default=[], description="Ids of tasks whose results it needs.")
    artifacts: list[str] | None = optional(FILES_TO_PASS)


class Plan(TeamTool):
    tool_name = "plan"
    purpose = (
        "Run several tasks, each as soon as those that it depends on are done, "
        "and get all of their outcomes."
    )

    class parameters(OwnParameters):
        tasks: list[PlannedTask] = Field(min_length=1, max_length=MAX_PLAN)

    def step(self, values: dict[str, Any], ctx: RunContext) -> RunTasks:
        tasks: list[PlannedTask] = values["tasks"]
        ids = Counter(task.id for task in tasks)
        if repeated := [id for id, count in ids.items() if count > 1]:
            raise ValueError(
                f"more than one task has the id {', '.join(repeated)}. Give each task its own id."
            )
        for task in tasks:
            if unknown := [id for id in task.depends_on if id not in ids]:
                raise ValueError(
                    f"{task.id} depends on {', '.join(unknown)}, which is not planned. "
                    f"depends_on takes only ids from this plan: {shorten(', '.join(ids), 500)}."
                )
        try:
            TopologicalSorter({task.id: task.depends_on for task in tasks}).prepare()
        except CycleError as error:
            raise ValueError(
                f"the plan has a cycle: {' -> '.join(error.args[1])}. "
                "Take one of these ids out of depends_on."
            ) from None
        assignments = [
            self.member(task.agent)._assign(
                task.prompt,
                task_id=task.id,
                depends_on=list(dict.fromkeys(task.depends_on)),
                artifacts=task.artifacts or [],
            )
            for task in tasks
        ]
        return RunTasks(assignments=assignments, is_plan=True)


class OwnPlan(Plan):
    """The plan of a planner with no team. Each task goes to a new run of the planner itself."""

    def __init__(self, itself: Binding) -> None:
        super().__init__({itself.agent.name: itself})
        description = f"{self.purpose} You will be given each task separately, to carry it out."
        self.spec = replace(self.spec, description=description)
