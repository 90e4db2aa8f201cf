"""Every release's recorded histories must replay, or an upgrade would break runs in flight."""

import base64
import json
import re
from typing import get_args

import pytest
from temporalio import workflow

from batonpass.client.core.replayer import ReplayFailed, replay
from batonpass.client.recovery import archive
from batonpass.types import activities
from batonpass.types.checkpoint import EndStatus
from batonpass.types.relatives import RelativeSignal
from batonpass.types.requests import Decision
from batonpass.types.steps import Step
from tests.histories.names import named
from tests.histories.record import VERSION
from tests.histories.recordings import (
    FOLDERS,
    HERE,
    RECORDED,
    events_of,
    histories_in,
    name_of,
    text_of,
)

FIRST_RELEASE = {
    "activities": {
        "batonpass.turn", "batonpass.tool", "batonpass.plan", "batonpass.describe",
        "batonpass.check_answer", "batonpass.notify", "batonpass.on_close", "batonpass.seal_log",
        "batonpass.claim_conversation", "batonpass.save_conversation",
    },
    "steps": {"tool", "tasks", "handoff", "finish"},
    "signals": {"answer", "send", "interrupt", "close", "spawn", "batonpass"},
    "between relatives": {
        "lineage", "sender", "tickets", "withdrawal", "decisions", "report", "handback", "grant",
        "pause", "stop", "close",
    },
    "states": {"done", "asking", "incomplete", "idle", "paused", "failed", "cancelled"},
    "decisions": {"answered", "always", "answerer", "expired", "withdrawn", "dropped"},
    "events": {
        "workflow_execution_continued_as_new", "workflow_execution_terminated", "timer_fired",
    },
}  # fmt: skip


def todays_kinds():
    known = (a for a in vars(activities).values() if isinstance(a, activities.Activity))
    steps = get_args(get_args(Step)[0])
    fields = RelativeSignal.model_fields.items()
    return FIRST_RELEASE | {
        "activities": {activity.name for activity in known},
        "steps": {get_args(step.model_fields["kind"].annotation)[0] for step in steps},
        "signals": set(named("SIGNALS")),
        "between relatives": {field.serialization_alias or name for name, field in fields},
        "states": set(get_args(EndStatus)),
        "decisions": set(get_args(Decision.model_fields["how"].annotation)),
    }


def kinds_in(history):
    """Pairs of a heading in `FIRST_RELEASE` and a kind that the history holds."""
    for event in history.events:
        yield "events", event.WhichOneof("attributes").removesuffix("_event_attributes")
    for body in events_of(history, "activity_task_scheduled"):
        yield "activities", body.activity_type.name
    for body in events_of(history, "activity_task_completed"):
        for step in json.loads(body.result.payloads[0].data).get("steps", []):
            yield "steps", step["kind"]
    for body in events_of(history, "workflow_execution_update_accepted"):
        yield "signals", body.accepted_request.input.name
    for body in events_of(history, "workflow_execution_signaled"):
        yield "signals", body.signal_name
        if body.signal_name == "batonpass":
            for field in json.loads(body.input.payloads[0].data):
                yield "between relatives", field
    for body in events_of(history, "upsert_workflow_search_attributes"):
        if state := body.search_attributes.indexed_fields.get("BatonpassState"):
            yield "states", json.loads(state.data)
    for body in events_of(history, "workflow_properties_modified"):
        if memo := body.upserted_memo.fields.get("batonpass.bulletin"):
            for decision in json.loads(memo.data).get("decisions", []):
                yield "decisions", decision.get("how", "answered")


@pytest.fixture
def load(tmp_path):
    async def load(path):
        (tmp_path / "export.json").write_bytes(text_of(path))
        return await archive.read(tmp_path / "export.json", None)

    yield load
    (tmp_path / "export.json").unlink(missing_ok=True)  # Some are large, and pytest would keep it.


@pytest.mark.parametrize("path", RECORDED, ids=name_of)
async def test_a_recorded_tree_replays_to_the_state_that_it_had(load, path):
    contents = await load(path)
    state = (await replay(contents.records))[contents.records.index(contents.latest)]
    for name in ("agent", "turn", "output", "artifacts"):
        assert getattr(state, name) == getattr(contents.checkpoint, name)
    assert state.budget.usage == contents.checkpoint.budget.usage


@pytest.mark.parametrize("folder", FOLDERS, ids=name_of)
async def test_a_workflow_that_takes_other_steps_is_caught(load, monkeypatch, folder):
    contents, start = await load(folder / "failed.json"), workflow.start_activity

    def start_another(name, *arguments, **options):
        return start(name.replace(".tool", ".other"), *arguments, **options)

    monkeypatch.setattr(workflow, "start_activity", start_another)
    with pytest.raises(ReplayFailed, match="1-Billing"):
        await replay(contents.records)


@pytest.mark.parametrize("folder", FOLDERS, ids=name_of)
def test_the_recordings_hold_every_kind_of_step_message_and_ending(folder):
    """The current version's must hold today's kinds. An earlier release could not know them all."""
    kinds = todays_kinds() if folder == HERE / VERSION else FIRST_RELEASE
    missing = {(heading, kind) for heading in kinds for kind in kinds[heading]}
    for path in sorted(folder.iterdir(), key=lambda path: path.stat().st_size):
        for history in histories_in(path) if missing else ():
            missing -= set(kinds_in(history))
    assert not missing


def test_no_kind_of_the_first_release_has_gone():
    for heading, kinds in todays_kinds().items():
        assert kinds >= FIRST_RELEASE[heading]


@pytest.mark.parametrize("folder", FOLDERS, ids=name_of)
def test_the_recordings_are_small_and_say_nothing_of_the_machine(folder):
    assert sum(file.stat().st_size for file in folder.iterdir()) < 1_000_000
    for file in folder.iterdir():
        text = text_of(file).replace(base64.b64encode(b"x" * 300), b"")  # The stories' padding.
        text += b"".join(map(base64.b64decode, re.findall(rb'"data":"([\w+/=]{16,})"', text)))
        assert not re.search(rb"\.py\b|/tmp/|/home/|/Users/|\d@", text), file
