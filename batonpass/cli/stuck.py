"""What holds a run up and is in no history: no worker, or a step that keeps failing."""

import asyncio
import shlex
from collections.abc import Iterator
from typing import Any

from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.client import WorkflowExecutionDescription

from batonpass.cli.render.lines import brief, cause
from batonpass.cli.render.tree import Branch, Tree
from batonpass.cli.terminal import errors
from batonpass.client.client import Client
from batonpass.client.core.lookup import describe
from batonpass.client.core.records import converter_for
from batonpass.client.run import Run
from batonpass.types.activities import CLAIM
from batonpass.types.events import ToolStarted

MAX_AGENTS = 20


async def why_stuck(client: Client, tree: Tree) -> list[str]:
    going = [branch for branch in tree.family() if not branch.ended][:MAX_AGENTS]
    handles = (client.temporal.get_workflow_handle(each.started.run_id) for each in going)
    described = await asyncio.gather(*map(describe, handles))
    found = []
    for queue in dict.fromkeys(queue for each in described for queue in _queues(each)):
        if not await client.has_worker(queue):
            found.append(_no_worker(queue))
    for branch, each in zip(going, described, strict=True):
        for activity in each.raw_description.pending_activities:
            # Waiting for a conversation is retrying too, but the tree already tells of it.
            if activity.HasField("last_failure") and activity.activity_type.name != CLAIM.name:
                error = await converter_for(client, each.id).decode_failure(activity.last_failure)
                why = cause(getattr(error, "message", str(error)))
                found.append(
                    f"{brief(branch.agent)} is on attempt {activity.attempt} at "
                    f"{_work(branch, activity)}, after: {why}"
                )
    return found


async def warn_if_no_worker(run: Run[Any]) -> None:
    """For a command that leaves the run something to do, and does not stay to see it done."""
    queue = (await describe(run.handle)).task_queue
    if not await run.client.has_worker(queue):
        errors.print(_no_worker(queue), style="yellow")


def _no_worker(queue: str) -> str:
    command = shlex.join(["batonpass", "worker", "APP", "--task-queue", queue])
    return cause(f"No worker is polling {queue}. Start one with `{command}`.")


def _work(branch: Branch, activity: PendingActivityInfo) -> str:
    for (kind, key), step in branch.open.items():
        if activity.activity_id.startswith(f"{kind}-{key}-"):
            return brief(step.first.tool) if isinstance(step.first, ToolStarted) else f"turn {key}"
    return activity.activity_type.name


def _queues(described: WorkflowExecutionDescription) -> Iterator[str]:
    """The run's own, and those that its tools name."""
    yield described.task_queue
    for activity in described.raw_description.pending_activities:
        yield activity.activity_options.task_queue.name or described.task_queue
