import json

import pytest

from batonpass.types import Artifact, Usage
from batonpass.workflows.artifacts.rules import ArtifactRules
from batonpass.workflows.children.reports import as_left, report_plan, report_task
from tests.workflows.states import checkpoint, delegate


@pytest.mark.parametrize(
    ("status", "reason", "expected"),
    [
        ("done", None, "the draft"),
        ("failed", "B failed in turn 2", "B failed in turn 2"),
        ("cancelled", None, "B was cancelled"),
        ("incomplete", "out of turns", "out of turns. Its work so far:\nthe draft"),
    ],
)
def test_only_a_task_that_answered_is_reported_by_its_output_alone(status, reason, expected):
    task = delegate(state := checkpoint(), status)
    task.output, task.reason = "the draft", reason
    assert report_task(task, ArtifactRules(state)) == expected
    assert json.loads(report_plan([task]))[0]["result"] == expected


def test_a_question_says_how_to_go_on_and_names_the_tasks_own_version_of_an_artifact():
    task = delegate(state := checkpoint(), "asking", mode="bidirectional", task_id="t")
    held = ArtifactRules(state)
    for content in ("its own", "a sibling's"):
        held.add(Artifact(name="draft", content=content))
    task.output, task.versions = "Which order?", {"draft": 1}
    heading, question, artifacts = report_task(task, held).split("\n\n")
    assert "this task_id" in heading and question == "Which order?" and "version 1" in artifacts


def test_an_ended_run_shows_no_task_as_running_or_paused():
    state = checkpoint()
    paused, unstarted = delegate(state), delegate(state)
    paused.usage, paused.tasks = Usage(turns=1), [delegate(state, "running").info()]
    left = as_left(paused.info())
    assert (left.status, left.tasks[0].status) == ("incomplete", "cancelled")
    assert as_left(unstarted.info()).status == "queued"
