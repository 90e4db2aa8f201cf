"""What the worker adds to a run's activities and children: queue, heartbeat timeout and priority.

A replay compares none of these, so they follow today's settings and need no marker in history.
They cannot come from an activity's result, because a run's first turn needs them too.
"""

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


@dataclass
class Scheduling(worker.Interceptor):
    heartbeat_timeout: timedelta
    keys: Keys | None

    def __post_init__(self) -> None:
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
        if input.activity == TURN.name:
            # A worker that runs this code polls that queue too. Those of 0.1.0 do neither.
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
