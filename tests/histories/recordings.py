"""Reading the recordings, and replaying them to see the commands that today's workflow issues.

This knows only the export file's format and the workflow class, so it holds wherever code moves.
"""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from google.protobuf.json_format import ParseDict
from temporalio.api.history.v1 import History
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner

from batonpass.workflows.run import AgentRun

HERE = Path(__file__).parent
RECORDED = sorted(HERE.glob("[0-9]*/*.json*"))
FOLDERS = sorted({path.parent for path in RECORDED})


def name_of(path):
    return str(path.relative_to(HERE))


def text_of(path):
    return (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes())


def histories_in(path):
    return [
        WorkflowHistory(each["workflow_id"], ParseDict(each, History(), True).events)
        for each in json.loads(text_of(path))["content"]["histories"]
    ]


def events_of(history, kind):
    """The attributes of each event of a kind, such as `activity_task_scheduled`."""
    field = f"{kind}_event_attributes"
    return [getattr(event, field) for event in history.events if event.HasField(field)]


class _Watcher(UnsandboxedWorkflowRunner):
    """Keeps the commands of the workflows that it runs. An interceptor would miss the timers."""

    def __init__(self):
        self.commands = []

    def create_instance(self, det):
        instance = super().create_instance(det)
        activate = instance.activate

        def watched(activation):
            completion = activate(activation)
            task = activation.history_length
            self.commands.extend((task, command) for command in completion.successful.commands)
            return completion

        instance.activate = watched
        return instance


async def replayed(histories):
    """Each history, with the commands that today's workflow issues when it replays that history.

    A command is paired with the id of the event that started its workflow task.
    """

    async def each():
        for history in histories:
            # The replayer takes the run id from the first event, which a reset only copies.
            for failed in events_of(history, "workflow_task_failed"):
                [started] = events_of(history, "workflow_execution_started")
                started.original_execution_run_id = (
                    failed.new_run_id or started.original_execution_run_id
                )
            yield history

    watcher, found = _Watcher(), []
    with ThreadPoolExecutor(1) as executor:
        replayer = Replayer(
            workflows=[AgentRun],
            workflow_task_executor=executor,
            unsandboxed_workflow_runner=watcher,
            build_id="replay",
            debug_mode=True,  # On a busy machine, a long step is no deadlock.
        )
        async with replayer.workflow_replay_iterator(each()) as results:
            async for result in results:
                found.append((result, watcher.commands))
                watcher.commands = []
    for result, _ in found:
        assert not result.replay_failure, f"{result.history.workflow_id}: {result.replay_failure}"
    return [(result.history, commands) for result, commands in found]
