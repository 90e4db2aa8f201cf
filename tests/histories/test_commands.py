"""A replay must issue its commands with the ids and keys that were recorded.

Temporal compares only the kinds of commands and a few of their ids. If a release computed another
idempotency key, every history would still replay, and a payment would be made twice.
"""

import json

import pytest

from tests.histories.recordings import RECORDED, events_of, histories_in, name_of, replayed

# Payloads may gain fields and change their wording. These fields identify or locate something.
PINNED = {
    "id", "key", "run_id", "root_id", "task_id", "call_id", "lineage", "execution", "conversation",
    "writer", "always_key", "position", "number", "sender", "turn", "base", "start", "end",
    "earlier",
}  # fmt: skip


def ids_in(*payloads):
    found = {}

    def walk(value, path, name):
        if isinstance(value, dict):
            for key, inner in value.items():
                walk(inner, f"{path}.{key}", key)
        elif isinstance(value, list):
            for index, inner in enumerate(value):
                walk(inner, f"{path}[{index}]", name)
        elif name in PINNED:
            found[path] = value

    for payload in payloads:
        walk(without_reply(json.loads(payload.data)), "payload", None)
    return found


def without_reply(value):
    """A turn's input may carry the model's last reply, or name it and start after it."""
    entries = value.get("log", {}).get("entries") if "caller" in value else None
    if entries and entries[0]["role"] == "assistant":
        value["log"] = {"start": value["log"].get("start", 0) + 1, "entries": entries[1:]}
    return value


def activity(body, name, payloads):
    return ids_in(*payloads) | {
        "name": name,
        "id": body.activity_id,
        "attempts": body.retry_policy.maximum_attempts,
        "not retried after": list(body.retry_policy.non_retryable_error_types),
    }


def signal(body, payloads):
    return ids_in(*payloads) | {"name": body.signal_name, "to": body.workflow_execution.workflow_id}


def child(body, payloads):
    return ids_in(*payloads) | {"id": body.workflow_id, "on close": body.parent_close_policy}


def milliseconds(body):
    return body.start_to_fire_timeout.ToMilliseconds()


def memo(body):
    fields = body.upserted_memo.fields
    return ids_in(*fields.values()) | {"names": sorted(fields)}


# For each kind of command: its event, and what is compared of the command and of the event.
KINDS = {
    "schedule_activity": (
        "activity_task_scheduled",
        lambda command: activity(command, command.activity_type, command.arguments),
        lambda event: activity(event, event.activity_type.name, event.input.payloads),
    ),
    "start_child_workflow_execution": (
        "start_child_workflow_execution_initiated",
        lambda command: child(command, command.input),
        lambda event: child(event, event.input.payloads),
    ),
    "signal_external_workflow_execution": (
        "signal_external_workflow_execution_initiated",
        lambda command: signal(command, command.args),
        lambda event: signal(event, event.input.payloads),
    ),
    "continue_as_new_workflow_execution": (
        "workflow_execution_continued_as_new",
        lambda command: ids_in(*command.arguments),
        lambda event: ids_in(*event.input.payloads),
    ),
    "complete_workflow_execution": (
        "workflow_execution_completed",
        lambda command: ids_in(command.result),
        lambda event: ids_in(*event.result.payloads),
    ),
    "modify_workflow_properties": ("workflow_properties_modified", memo, memo),
}


@pytest.mark.parametrize("path", RECORDED, ids=name_of)
async def test_a_replay_issues_the_recorded_ids_keys_and_times(path):
    for history, commands in await replayed(histories_in(path)):
        for kind, (event_kind, of_command, of_event) in KINDS.items():
            issued = [(task, getattr(c, kind)) for task, c in commands if c.HasField(kind)]
            # The last workflow task of a terminated run may have issued more than was recorded.
            for number, event in enumerate(events_of(history, event_kind)):
                where = f"{history.workflow_id}: {kind} number {number + 1}"
                task, command = issued[number]
                recorded, today = of_event(event), of_command(command)
                assert {name: today.get(name, "missing") for name in recorded} == recorded, where
                # Temporal accepts a command that is issued too early, if the order stays the same.
                assert task == event.workflow_task_completed_event_id - 1, where

        # A timer that is cancelled in the workflow task that started it leaves no event.
        timers = {c.start_timer.seq: c.start_timer for _, c in commands}
        for event in events_of(history, "timer_started"):
            today = milliseconds(timers[int(event.timer_id)])
            assert today == milliseconds(event), f"{history.workflow_id}: timer {event.timer_id}"
