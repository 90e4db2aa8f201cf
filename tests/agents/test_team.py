import pytest

from batonpass import Agent, RunContext
from batonpass.agents.team import GiveTask, Plan

TEAM = {
    "Writer": Agent("Writer", description="Writes, in this form:").delegate,
    "Editor": Agent("Editor", description="Edits.").delegate(tool_description="Cuts."),
    "Extra": Agent("Extra").delegate,
}


def test_the_task_tool_lists_the_members_and_what_each_does():
    assert GiveTask(TEAM).spec.description.splitlines()[1:] == [
        "- Writer: Writes, in this form:",
        "- Editor: Cuts.",
        "- Extra",
    ]


def task(id, *needs, agent="Writer"):
    return {"id": id, "agent": agent, "prompt": "Go", "depends_on": list(needs)}


@pytest.mark.parametrize(
    ("tasks", "cause"),
    [
        ([task("a", "c"), task("b", "a"), task("c", "b"), task("d")], "cycle: a -> b -> c -> a"),
        ([task("a", "a")], "cycle: a -> a"),
        ([task("a", "z")], "a depends on z, which is not planned"),
        ([task("a"), task("a")], "more than one task has the id a"),
        ([task("a"), task("b", agent="Boss")], "'Boss' is not in the team, which is: Writer, Edi"),
        ([], "at least 1 item"),
        ([task(str(n)) for n in range(1001)], "at most 1000 items"),
    ],
)
def test_a_plan_that_cannot_run_is_refused_whole(tasks, cause):
    plan = Plan(TEAM)
    with pytest.raises(ValueError, match=cause):
        plan.step(plan.parse({"tasks": tasks}), RunContext())
