"""Why a run is stuck: no worker, a wait for the store or a rate limit, or a failing step."""

import shlex
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.client import WorkflowExecutionDescription
from temporalio.converter import DataConverter

from batonpass.cli.render.lines import brief, cause
from batonpass.cli.terminal import errors
from batonpass.client.core.executions import is_waiting_for_limit, open_agents
from batonpass.client.core.lookup import describe
from batonpass.client.core.records import converter_for
from batonpass.client.run import Run
from batonpass.store.outages import SLOW_SECONDS
from batonpass.tree import Branch, Tree
from batonpass.types.activities import RATE_LIMIT_WAIT
from batonpass.types.errors import ConfigError
from batonpass.types.events import ToolStarted
from batonpass.types.queues import turns_queue

MAX_AGENTS = 20


async def why_stuck(run: Run[Any], tree: Tree) -> list[str]:
    """A sentence for each thing that holds the run up. `tree` only supplies the names."""
    agents = await open_agents(run.client, run.id, MAX_AGENTS)
    branches = {branch.started.run_id: branch for branch in tree.walk()}
    notes = []
    for queue in dict.fromkeys(queue for agent in agents for queue in _queues(agent)):
        if not await run.client.has_worker(queue):
            notes.append(_no_worker(queue))
    for agent in agents:
        branch = branches.get(agent.id)
        for activity in agent.raw_description.pending_activities:
            who, work = brief(branch.agent if branch else agent.id), _work(branch, activity)
            converter = converter_for(run.client, agent.id)
            if awaited := await _waiting_for(converter, activity):
                notes.append(f"{who} waits for the store at {work}: {cause(awaited)}")
            elif limit := await _rate_limit(converter, activity):
                notes.append(f"{who} waits for a rate limit at {work}: {limit}")
            elif failure := await _last_failure(converter, activity):
                notes.append(f"{who} is on attempt {activity.attempt} at {work}, after: {failure}")
    # A workflow task that waits for the store has no heartbeat to say so.
    if any(map(_is_workflow_task_slow, agents)):
        with suppress(ConfigError):
            if outage := await run.client.store.outage():
                notes.append(f"The run may be waiting for the store: {cause(outage)}")
    return notes


def _is_workflow_task_slow(agent: WorkflowExecutionDescription) -> bool:
    task = agent.raw_description.pending_workflow_task
    is_late = (
        task.HasField("started_time") and time.time() - task.started_time.seconds > SLOW_SECONDS
    )
    return is_late or task.attempt > 1


async def _waiting_for(converter: DataConverter, activity: PendingActivityInfo) -> str | None:
    """An activity that waits for the store says so in its heartbeat."""
    match await converter.decode(activity.heartbeat_details.payloads[:1]):
        case [{"waiting_for": str(awaited)}]:
            return awaited
    return None


async def _rate_limit(converter: DataConverter, activity: PendingActivityInfo) -> str | None:
    if not is_waiting_for_limit(activity):
        return None
    error = await converter.decode_failure(activity.last_failure)
    return cause(getattr(error, "message", str(error)))


async def _last_failure(converter: DataConverter, activity: PendingActivityInfo) -> str | None:
    if not activity.HasField("last_failure"):
        return None
    error = await converter.decode_failure(activity.last_failure)
    # Waiting for a conversation is retrying too, but the tree already shows that.
    # A wait for a rate limit is over, if the step is now running.
    if getattr(error, "type", None) in ("ConversationBusy", RATE_LIMIT_WAIT):
        return None
    return cause(getattr(error, "message", str(error)))


async def warn_if_no_worker(run: Run[Any]) -> None:
    """For a command that gives the run work to do, and exits without waiting for it."""
    queue = (await describe(run.handle)).task_queue
    if not await run.client.has_worker(queue):
        errors.print(_no_worker(queue), style="yellow")


def _no_worker(queue: str) -> str:
    command = shlex.join(["batonpass", "worker", "APP", "--task-queue", queue])
    return cause(f"No worker is polling {queue}. Start one with `{command}`.")


def _work(branch: Branch | None, activity: PendingActivityInfo) -> str:
    for (kind, key), step in branch.open.items() if branch else ():
        if activity.activity_id.startswith(f"{kind}-{key}-"):
            return brief(step.first.tool) if isinstance(step.first, ToolStarted) else f"turn {key}"
    return activity.activity_type.name


def _queues(described: WorkflowExecutionDescription) -> Iterator[str]:
    """The run's own task queue, and those that its tools name."""
    yield described.task_queue
    for activity in described.raw_description.pending_activities:
        # The queue for turns is skipped, since the workers of the run's own queue poll it too.
        if (queue := activity.activity_options.task_queue.name) != turns_queue(
            described.task_queue
        ):
            yield queue or described.task_queue
