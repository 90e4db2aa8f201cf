"""Fires a request's hooks, one at a time. They run beside the request and never hold it up."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from batonpass.types.activities import NOTIFY, NotifyInput
from batonpass.types.caller import Caller
from batonpass.types.requests import Notification, Request
from batonpass.workflows.kernel.activities import cause_of
from batonpass.workflows.kernel.execution import Execution
from batonpass.workflows.kernel.waiting import wait
from batonpass.workflows.ui import summaries

# A failing hook is tried in short rounds, since an execution finishes a round before it ends.
ROUND = RetryPolicy(initial_interval=timedelta(seconds=0.5), maximum_attempts=4)
ROUNDS = 12
FIRST_PAUSE_SECONDS = 15


def asker_of(request: Request, root: Execution) -> Caller:
    """For an activity that the root runs on behalf of the agent that asked."""
    place = {"run_id": request.run_id, "task_id": request.task_id, "chain": request.path[:-1]}
    return root.caller().model_copy(update={"agent": request.agent, "root_id": root.id, **place})


def _is_owed(notification: Notification) -> bool:
    return bool(notification.decision or notification.meanwhile or not notification.announced)


class Notifications:
    def __init__(self, execution: Execution) -> None:
        self.execution = execution
        self._state = execution.state.approvals
        self._firing: set[int] = set()

    def due(self) -> list[Notification]:
        """Those with a hook to fire now."""
        owed = (each for each in self._state.notifications if _is_owed(each))
        return [each for each in owed if id(each) not in self._firing]

    async def run(self) -> None:
        while True:
            await wait(self.due)
            for each in self.due():
                self._firing.add(id(each))
                self.execution.background.start_required(self._fire(each), "a request's hooks")

    async def _fire(self, notification: Notification) -> None:
        """Fire `on_request` if that is still owed, or else the next of the later hooks."""
        execution, request = self.execution, notification.request
        opening = not notification.announced
        sent = notification.model_copy(update={"decision": None}) if opening else notification
        settling = not opening and notification.decision is not None
        # Taken off the list at once, so that a vote which comes during the hook fires it again.
        hook = None if opening or settling else notification.meanwhile.pop(0)

        def is_too_late() -> bool:
            return bool(execution.ending or (not settling and notification.decision))

        for number in range(ROUNDS):
            try:
                result = await execution.activities.call(
                    NOTIFY,
                    NotifyInput(caller=asker_of(request, execution), notification=sent, hook=hook),
                    summaries.notification(sent, hook),
                    timeout=60,
                    retry_policy=ROUND,
                )
                if opening:
                    notification.note = result.note
                break
            except ActivityError as error:
                workflow.logger.warning("A hook of %s failed: %s", request.id, cause_of(error))
            pause = FIRST_PAUSE_SECONDS * 2**number
            await wait(is_too_late, pause, "Before trying a request's hook again")
            if execution.ending and execution.ending.status == "continue":
                notification.meanwhile[:0] = [hook] if hook else []
                return  # It is still owed, so the next execution fires it.
            if is_too_late():
                break
        notification.announced = True
        if settling:
            self._state.notifications.remove(notification)
        self._firing.remove(id(notification))
