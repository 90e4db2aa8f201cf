"""Every release's recorded histories must replay, or an upgrade would break runs in flight."""

import base64
import gzip
import re
from pathlib import Path
from typing import get_args

import pytest

from batonpass.client.core.records import read
from batonpass.client.core.replayer import ReplayFailed, replay
from batonpass.client.events.reader import events_of
from batonpass.client.recovery import archive
from batonpass.types import activities
from batonpass.types.checkpoint import EndStatus
from batonpass.types.relatives import RELATIVE_SIGNAL, RelativeSignal
from batonpass.types.requests import Decision
from batonpass.workflows.handlers import HANDLERS
from batonpass.workflows.steps import EXECUTORS
from tests.histories.record import FOLDER

RECORDED = sorted(Path(__file__).parent.glob("*/*.json*"))


def text_of(path):
    return (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes())


@pytest.fixture
def load(tmp_path):
    async def load(path):
        (tmp_path / "export.json").write_bytes(text_of(path))
        return await archive.read(tmp_path / "export.json", None)

    return load


@pytest.mark.parametrize("path", RECORDED, ids=lambda path: f"{path.parent.name}/{path.name}")
async def test_a_recorded_tree_replays_to_the_state_that_it_had(load, path):
    contents = await load(path)
    state = (await replay(contents.records))[contents.records.index(contents.latest)]
    for name in ("agent", "turn", "output", "artifacts"):
        assert getattr(state, name) == getattr(contents.checkpoint, name)
    assert state.budget.usage == contents.checkpoint.budget.usage


async def test_a_workflow_that_takes_other_steps_is_caught(load, monkeypatch):
    contents = await load(FOLDER / "failed.json")
    monkeypatch.setattr("batonpass.workflows.steps.tool.TOOL", activities.APPLY_EDIT)
    with pytest.raises(ReplayFailed, match=r"1-Billing does not replay here: \[TMPRL1100\] Nondet"):
        await replay(contents.records)


async def test_the_recordings_hold_every_kind_of_step_message_and_ending(load):
    records = [record for path in FOLDER.iterdir() for record in (await load(path)).records]

    def each(kind):
        return [body for record in records for body in record.all(kind)]

    known = (a for a in vars(activities).values() if isinstance(a, activities.Activity))
    scheduled = each("activity_task_scheduled")
    assert {body.activity_type.name for body in scheduled} == {a.name for a in known}

    results = (body.result for body in each("activity_task_completed") if body.result.payloads)
    turns = (read(r, activities.TurnResult) for r in results if b'"steps"' in r.payloads[0].data)
    assert {step.kind for turn in turns for step in turn.steps} == EXECUTORS.keys()

    signals = each("workflow_execution_signaled")
    updates = (body.accepted_request.input for body in each("workflow_execution_update_accepted"))
    assert {s.signal_name for s in signals} | {u.name for u in updates} == HANDLERS.keys()
    news = (read(s.input, RelativeSignal) for s in signals if s.signal_name == RELATIVE_SIGNAL)
    sent = {name for signal in news for name in signal.model_fields_set}
    assert sent == RelativeSignal.model_fields.keys()

    events = events_of(records)
    endings = {event.status for event in events if event.type == "ended"}
    assert endings == {*get_args(EndStatus), "terminated"}
    hows = {event.decision.how for event in events if event.type == "decision"}
    assert hows == set(get_args(Decision.model_fields["how"].annotation))
    assert each("workflow_execution_continued_as_new") and each("timer_fired")


def test_the_recordings_are_small_and_say_nothing_of_the_machine():
    assert sum(file.stat().st_size for file in FOLDER.iterdir()) < 400_000
    for file in FOLDER.iterdir():
        text = text_of(file)
        text += b"".join(map(base64.b64decode, re.findall(rb'"data":"([\w+/=]{16,})"', text)))
        assert not re.search(rb"\.py\b|/tmp/|/home/|/Users/|\d@", text), file
