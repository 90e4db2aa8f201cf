"""What the worker adds to a run's activities and children: queue, heartbeat timeout and priority.

A replay compares none of these, so they follow today's settings and need no marker in history.
They cannot come from an activity's result, because a run's first turn needs them too.
"""

import threading
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from temporalio import worker, workflow
from temporalio.common import Priority

from batonpass.store import Keys
from batonpass.store.fairness import priority_of
from batonpass.types.activities import TURN
from batonpass.types.queues import turns_queue
from batonpass.types.start import WORKFLOW

SDK_ACTIVITY_SLOTS = 100


def direct_turns(config: worker.WorkerConfig, max_model_calls: int) -> int:
    """The part of `max_model_calls` that is kept for turns on the run's own task queue.

    Only there does Temporal hand an activity straight back to the worker that scheduled it, which
    saves a poll and about a sixth of a step's CPU. These turns use the slots that tools use, so
    they get at most a quarter of them.
    """
    # A worker that holds heartbeats back would be slow to tell such a turn that it is cancelled.
    holds_back = config["max_heartbeat_throttle_interval"] > timedelta(seconds=1)
    if holds_back or config.get("tuner") or config.get("no_remote_activities"):
        return 0
    slots = config.get("max_concurrent_activities") or SDK_ACTIVITY_SLOTS
    # A run gives its place back when it leaves the cache, although its turn goes on.
    return min(max_model_calls // 8, slots // 4, config["max_cached_workflows"] // 8)


@dataclass
class Scheduling(worker.Interceptor):
    heartbeat_timeout: timedelta
    keys: Keys | None
    direct_turns: int
    """How many unfinished turns this worker may keep off the turns' queue. See `direct_turns`."""

    def __post_init__(self) -> None:
        # Workflows run on several threads.
        self.direct_places = threading.Semaphore(self.direct_turns)
        scheduling = self

        class Inbound(worker.WorkflowInboundInterceptor):
            def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
                is_ours = outbound.info().workflow_type == WORKFLOW
                super().init(_Outbound(outbound, scheduling) if is_ours else outbound)

        self._inbound = Inbound

    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        return self._inbound


class _Outbound(worker.WorkflowOutboundInterceptor):
    def __init__(self, next: worker.WorkflowOutboundInterceptor, scheduling: Scheduling) -> None:
        super().__init__(next)
        self._scheduling = scheduling

    def start_activity(self, input: worker.StartActivityInput) -> workflow.ActivityHandle[Any]:
        input.heartbeat_timeout = self._scheduling.heartbeat_timeout
        input.priority = self._priority()
        if input.activity != TURN.name:
            return super().start_activity(input)
        places = self._scheduling.direct_places
        if not workflow.unsafe.is_replaying() and places.acquire(blocking=False):
            handle = super().start_activity(input)
            handle.add_done_callback(lambda _: places.release())
            return handle
        # Some worker polls that queue, since every worker that schedules a turn there does.
        input.task_queue = turns_queue(workflow.info().task_queue)
        return super().start_activity(input)

    async def start_child_workflow(
        self, input: worker.StartChildWorkflowInput
    ) -> workflow.ChildWorkflowHandle[Any, Any]:
        input.priority = self._priority()
        return await super().start_child_workflow(input)

    def _priority(self) -> Priority:
        """Not left to inheritance, since a run that Temporal's own tools start has none to give."""
        return priority_of(workflow.instance().execution.state.origin, self._scheduling.keys)
